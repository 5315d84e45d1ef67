"""List a package's files on package indexes, on --find-links pages and in folders. unearth parses the pages.

A source that is down must not pass for one that lacks the package, so a refusal or a maintenance page is an error.

In `PackageSources`, `links` are the folders and pages of --find-links, whereas a `Link` is one file that a source
offers. The last of its `indexes` is the default one, and the others are "extra". A "flat" page lists the files of many
packages. With `first_wins`, a package comes only from the first index that has it.
"""

import contextlib
import html
import json
import re
from collections.abc import Callable, Iterable
from functools import partial
from http import HTTPStatus
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from packaging.utils import canonicalize_name

from cuwheel.errors import InputError
from cuwheel.remote.http import HttpClient, NotFoundError, RequestRefusedError, ServerError
from cuwheel.remote.sources import PackageSources
from cuwheel.remote.urls import filename_of, local_path, without_credentials
from cuwheel.storage.cache import Cache, make_cache_key
from cuwheel.util.redaction import redact
from cuwheel.util.threads import OncePerKey
from cuwheel.wheel.name import parse_name

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_SEEN_BUCKET = "pages-1"  # the folder in the cache that says which extra index has had which package
_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}
_YANKED_WITHOUT_VALUE = re.compile(r"\bdata-yanked(?=\s*>|\s+[^\s=])")  # PEP 592 allows it, and unearth misses it
_DISTRIBUTION_SUFFIXES = (".whl", ".tar.gz", ".zip", ".tar.bz2", ".tar.xz", ".tgz", ".egg")
# What the servers of indexes and of folders write on a page even if it lists nothing.
_SIGN_OF_A_LISTING = re.compile(r"links for|index of|directory listing for|pypi:repository-version", re.IGNORECASE)
_TAG = re.compile(r"<[^<>]*>")


class Link(NamedTuple):
    """A file that an index or a folder offers."""

    url: str
    sha256: str = ""
    requires_python: str = ""
    yanked: bool = False

    @property
    def filename(self) -> str:
        """Return the file's name."""
        return filename_of(self.url)


def is_wheel_of(link: Link, package: str) -> bool:
    """Return whether a link is to a package's wheel.

    A wheel with a variant label, as in `a-1.0-py3-none-any-cu12.whl`, does not count: installers skip it by default.
    """
    try:
        wheel_name = parse_name(link.filename)
    except InputError:
        return False
    return wheel_name.name == package and not wheel_name.variant


def write_page(links: Iterable[Link]) -> str:
    """Return the HTML of a page with these links."""
    anchors = []
    for link in links:
        attributes = {"href": f"{link.url}#sha256={link.sha256}" if link.sha256 else link.url}
        if link.requires_python:
            attributes["data-requires-python"] = link.requires_python
        if link.yanked:
            attributes["data-yanked"] = ""
        text = " ".join(f'{name}="{html.escape(value)}"' for name, value in attributes.items())
        anchors.append(f"<a {text}>{html.escape(link.filename)}</a>\n")
    return "".join(anchors)


class IndexReader:
    """Reads the pages of some sources. A page on a server is kept for the rest of the run."""

    def __init__(self, sources: PackageSources, client: HttpClient, cache: Cache) -> None:
        self.absent_on_403: set[str] = set()  # the indexes that were found to answer 403 for a package that they lack
        self._sources = sources
        self._client = client
        self._cache = cache
        # A `OncePerKey` is a memo, which works each value out once however many threads ask.
        self._pages = OncePerKey[list[Link]]()
        self._front_page_answers = OncePerKey[bool]()

    def links(self, package: str, is_wanted: Callable[[Link, str], bool] = is_wheel_of) -> list[Link]:
        """Return a package's wheels, or its files of another kind that `is_wanted` accepts."""
        links = []
        for location in self._sources.links:
            links += self._on_flat_page(location, package)
        for index in self._sources.indexes:
            on_this_index = self._on_index(index, package)
            links += on_this_index
            if on_this_index and self._sources.first_wins:
                break
        return [link for link in links if is_wanted(link, package)]

    def is_beside_default_index(self, package: str) -> bool:
        """Return whether any source but the default index has a package."""
        if any(self._on_flat_page(location, package) for location in self._sources.links):
            return True
        return any(self._on_index(index, package) for index in self._sources.indexes[:-1])

    def _on_flat_page(self, location: str, package: str) -> list[Link]:
        if path := local_path(location):
            links = _local_links(path.absolute())
        else:
            links = self._pages.get(location, lambda: self._fetch(location, source=location))
        return [link for link in links if is_file_of(link, package)]

    def _on_index(self, index: str, package: str) -> list[Link]:
        if index in self._sources.flat_indexes:
            return self._on_flat_page(index, package)
        url = f"{index.rstrip('/')}/{package}/"
        if path := local_path(url):
            return _local_links(path.absolute())
        return self._pages.get(url, lambda: self._read_project_page(url, index, package))

    def _read_project_page(self, url: str, index: str, package: str) -> list[Link]:
        """Return the links on a package's page, or none if the index lacks the package."""
        is_extra = index != self._sources.indexes[-1]
        key = make_cache_key(without_credentials(url))
        try:
            with contextlib.suppress(NotFoundError):
                if not is_extra:  # its 404 is the last word on the package, so it is asked twice
                    return self._fetch(url, index, package)
            links = self._fetch(url, index, package)
        except NotFoundError:
            return []
        except RequestRefusedError as error:
            was_there = self._cache.has(_SEEN_BUCKET, key)
            if error.status == HTTPStatus.FORBIDDEN and is_extra and self._means_absent(index, was_there):
                self.absent_on_403.add(index)
                return []
            raise
        if is_extra and links and not self._cache.has(_SEEN_BUCKET, key):
            self._cache.put(_SEEN_BUCKET, key, True)
        return links

    def _means_absent(self, index: str, had_the_package: bool) -> bool:
        """Return whether an extra index's 403 says that it lacks a package, as it does from PyTorch's.

        It does if the index's own front page can be had. Failing that, it does only for an index that takes no login,
        which may have expired, and that is not known to have had the package.
        """
        if self._front_page_answers.get(index, lambda: self._answers(f"{index.rstrip('/')}/")):
            return True
        return not had_the_package and self._client.logins.for_request(without_credentials(index)) is None

    def _answers(self, url: str) -> bool:
        try:
            return self._client.fetch(url, lambda _: True, _ACCEPT)
        except (NotFoundError, RequestRefusedError):
            return False

    def _fetch(self, location: str, source: str, package: str = "") -> list[Link]:
        """Return the links on a page. `package` is empty for a page of many packages."""
        links = self._client.fetch(location, partial(_parse_response, package), _ACCEPT)
        # Remember which source lists each file, since sources on one server may have different logins.
        self._client.logins.note_files(source, (link.url for link in links))
        return links


def is_file_of(link: Link, package: str) -> bool:
    """Return whether a link is to a wheel or an sdist of a package, or to any such file if `package` is empty."""
    filename = link.filename.lower()
    if not filename.endswith(_DISTRIBUTION_SUFFIXES):
        return False
    return not package or re.match(rf"{re.escape(package)}-v?\d", canonicalize_name(filename)) is not None


def _local_links(path: Path) -> list[Link]:
    if path.is_dir():
        files = [Link(file.as_uri()) for file in sorted(path.iterdir())]
        return [*_local_links(path / "index.html"), *files]
    if path.is_file():
        return parse_page(path.as_uri(), path.read_text("utf-8", "replace"), is_json=False)
    return []


def _parse_response(package: str, response: "BaseHTTPResponse") -> list[Link]:
    url = response.url or ""
    text = response.read().decode("utf-8", "replace")
    is_json = "json" in response.headers.get("Content-Type", "")
    links = parse_page(url, text, is_json)
    if any(is_file_of(link, package) for link in links):
        return links
    if any(is_file_of(link, "") for link in links) or not _is_empty_listing(text, is_json, package):
        raise _not_a_page_error(url)
    return []


def _is_empty_listing(text: str, is_json: bool, package: str) -> bool:
    """Return whether a page with no files is a listing all the same, and not a notice or a form to log in."""
    if is_json:
        return "files" in json.loads(text)
    words = {canonicalize_name(word) for word in _TAG.sub(" ", text).split()}
    return words <= {package} or _SIGN_OF_A_LISTING.search(text) is not None


def parse_page(url: str, text: str, is_json: bool) -> list[Link]:
    """Return the links on a page of the simple repository API, in its JSON or its HTML form."""
    import unearth
    from unearth import collector

    parse = collector.parse_json_response
    if not is_json:
        parse = collector.parse_html_page
        text = _YANKED_WITHOUT_VALUE.sub('data-yanked=""', text)
    links = []
    try:
        for found in parse(collector.IndexPage(unearth.Link(url), text.encode(), "utf-8", content_type="")):
            sha256 = (found.hash_option or {}).get("sha256", [""])[0]
            links.append(Link(found.url_without_fragment, sha256, found.requires_python or "", found.is_yanked))
    except (ValueError, TypeError, AttributeError):
        raise _not_a_page_error(url) from None
    return links


def _not_a_page_error(url: str) -> ServerError:
    return ServerError(f"{redact(url)} is not a page of a package index; the server may be down, or want a login")
