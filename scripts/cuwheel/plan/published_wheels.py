"""List the wheels that are already published at some place, for `plan --missing-from`.

The place is a folder or an address. It may be any of these:

- an index that `cuwheel index` wrote, whose manifest is one file that lists all its wheels
- a package index as in PEP 503, or a folder of several, one for each label such as `cu128`
- a page or a folder of wheels, as for --find-links
- the page of a GitHub Release

What cannot be read must never pass for an empty index, since every wheel would then be built again.

A release or an index that does not answer as one is a MachineError, which blames the server or the token.
"""

import os
import re
import urllib.parse
from collections.abc import Iterable, Sequence
from dataclasses import replace
from http import HTTPStatus
from pathlib import Path

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.listed.manifest import MANIFEST_FILE, parse_manifest
from cuwheel.remote.github_releases import GitHubReleases, server_url, token_from_environment
from cuwheel.remote.http import NotFoundError, RequestRefusedError
from cuwheel.remote.index import IndexReader, Link, is_file_of, parse_page
from cuwheel.remote.sources import PackageSources
from cuwheel.remote.urls import local_path
from cuwheel.util.redaction import redact

_RELEASE_PATH = re.compile(r"/(?P<repository>[^/]+/[^/]+)/releases/tag/(?P<tag>.+?)/?")
_LABEL_FOLDER = re.compile(r"simple|(cpu|cu\d|cuda\d|torch\d)[a-z0-9.]*")
_ANY_PACKAGE = ""  # with this, `is_file_of` accepts every wheel and sdist
_ANCHOR_TEXT = re.compile(r"<a\s[^<>]*>\s*([\w.-]+)/?\s*</a", re.IGNORECASE)


def is_release_page(location: str) -> bool:
    """Return whether a location is the page of a release on this GitHub server."""
    return _match_release_page(location) is not None


def list_release(location: str, token: str) -> list[str]:
    """Return the names of the files of the release whose page this is."""
    page = _match_release_page(location)
    assert page is not None
    github = GitHubReleases(token=token or token_from_environment(), repository=page["repository"])
    release = github.find_published(urllib.parse.unquote(page["tag"]))
    if release is None:
        raise MachineError(f"--missing-from: there is no release at {location}, or the token may not see it")
    return [asset.name for asset in github.list_assets(release) if asset.is_uploaded]


def list_index(location: str, packages: Sequence[str], options: PackageSourceOptions) -> list[str]:
    """Return the names of the files that an index has of some packages, and perhaps of others. Yanked ones count."""
    index = _Index(location, options)
    manifest = index.read_manifest()
    if manifest is not None:
        return [wheel.filename for wheel in parse_manifest(manifest, redact(f"{index.url}/{MANIFEST_FILE}"))]
    if filenames := index.list_project_pages([index.url], packages):
        return filenames

    links, folders = index.read_front_page()
    label_indexes = [f"{index.url}/{folder}" for folder in folders if _LABEL_FOLDER.fullmatch(folder)]
    filenames = [link.filename for link in links if is_file_of(link, _ANY_PACKAGE)]
    return filenames + index.list_project_pages(label_indexes, packages)


def _match_release_page(location: str) -> re.Match[str] | None:
    if not location.startswith(f"{server_url()}/"):
        return None
    return _RELEASE_PATH.fullmatch(location.removeprefix(server_url()))


class _Index:
    """A folder or an address, whose kind is not known yet."""

    def __init__(self, location: str, options: PackageSourceOptions) -> None:
        self._path: Path | None = None
        if not location.lower().startswith(("http://", "https://")):
            self._path = (local_path(location) or Path(location)).expanduser().absolute()
            if not self._path.exists():
                raise InputError(f"--missing-from: {redact(location)} is no folder, file or http address")
            location = self._path.as_uri()
        self._location = location
        self.url = location.rstrip("/")
        self._store = WheelStore(replace(options, find_links=(location,)))  # so that a login in the address is used

    def read_manifest(self) -> bytes | None:
        """Return the manifest, or None if there is none."""
        if self._path:
            path = self._path / MANIFEST_FILE
            return path.read_bytes() if os.path.lexists(path) else None
        try:
            content = self._store.client.fetch(f"{self.url}/{MANIFEST_FILE}", lambda response: response.read())
        except NotFoundError:
            return None
        except RequestRefusedError as error:
            if error.status in (HTTPStatus.FORBIDDEN, HTTPStatus.BAD_REQUEST):  # some say that of what they lack
                return None
            raise
        if content.lstrip().startswith(b"<"):  # others answer every address with a page
            return None
        return content

    def list_project_pages(self, indexes: Iterable[str], packages: Sequence[str]) -> list[str]:
        """Return the names of the wheels on the packages' pages of some PEP 503 indexes."""
        filenames = []
        for index in indexes:
            # `links` would be pages of --find-links. With `first_wins`, only the first index that has a package counts.
            sources = PackageSources(indexes=(index,), links=(), first_wins=True)
            reader = IndexReader(sources, self._store.client, self._store.cache)
            for package in packages:
                try:
                    filenames += [link.filename for link in reader.links(package)]
                except RequestRefusedError as error:
                    # Some servers answer 403 for what they lack. That is believed if the front page agrees.
                    if error.status != HTTPStatus.FORBIDDEN or package in self._fetch_listing(index)[1]:
                        raise
        return filenames

    def read_front_page(self) -> tuple[list[Link], list[str]]:
        """Return the files that the location itself lists, and its subfolders. Raise if it is no listing."""
        if self._path and self._path.is_dir():
            return self._read_folder(self._path)
        if self._path:
            return _parse_listing(self._location, self._path.read_text("utf-8", "replace"))
        return self._fetch_listing(self._location)

    def _fetch_listing(self, url: str) -> tuple[list[Link], list[str]]:
        return self._store.client.fetch(
            url, lambda response: _parse_listing(response.url or url, response.read().decode("utf-8", "replace"))
        )

    def _read_folder(self, folder: Path) -> tuple[list[Link], list[str]]:
        entries = sorted(folder.iterdir())
        links = [Link(entry.as_uri()) for entry in entries if entry.is_file()]
        page = folder / "index.html"
        if page.is_file():
            links += parse_page(page.as_uri(), page.read_text("utf-8", "replace"), is_json=False)
        return links, [entry.name for entry in entries if entry.is_dir()]


def _parse_listing(url: str, text: str) -> tuple[list[Link], list[str]]:
    """Return the links on a page, and the folders among them. Raise if it is no list of wheels or of projects."""
    links = parse_page(url, text, is_json=False)
    # An index's front page links each project's folder under that folder's own name.
    targets = {link.url.rstrip("/").rpartition("/")[2].lower() for link in links if link.url.endswith("/")}
    folders = [name.lower() for name in _ANCHOR_TEXT.findall(text) if name.lower() in targets]
    is_list_of_folders = bool(folders) and len(folders) * 2 >= len(links)
    if not is_list_of_folders and not any(is_file_of(link, _ANY_PACKAGE) for link in links):
        raise MachineError(
            f"--missing-from: {redact(url)} lists no wheel and no project, so it may be the wrong address, or a server"
            " that is down. For a first release, leave the flag out"
        )
    return links, folders
