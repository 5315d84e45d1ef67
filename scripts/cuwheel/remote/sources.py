"""Work out where packages come from, given cuwheel's settings, uv's variables, pip's settings and uv's files.

They win in that order. A *source* is a package index, or a folder or page of --find-links. The *default* index takes
the place of PyPI and is asked last, and the others are *extra* indexes.

`uv_files` is the merged settings of uv's configuration files.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.errors import InputError
from cuwheel.remote.urls import as_url, is_remote, with_credentials
from cuwheel.remote.uv_settings import TomlTable

_NAMED_INDEX = re.compile(r"(?P<name>[\w.-]+)=(?P<location>.+)")


@dataclass(frozen=True)
class PackageSources:
    """The places where packages are looked for, each as a URL with any login."""

    indexes: tuple[str, ...]  # in the order of preference, so the default index is the last
    links: tuple[str, ...]  # the folders and pages of --find-links
    first_wins: bool  # a package comes from the first index that has it, as in uv; pip looks in all
    flat_indexes: frozenset[str] = field(default_factory=frozenset)  # those with one page for all their packages

    @property
    def has_remote(self) -> bool:
        """Return whether any source is on a server."""
        return any(map(is_remote, (*self.indexes, *self.links)))


def list_indexes(
    options: PackageSourceOptions, pip_settings: Mapping[str, str], uv_files: TomlTable
) -> list[TomlTable]:
    """Return the configured indexes as tables of uv's setting `index`. The default index, if any, is the last."""
    in_files: list[TomlTable] = uv_files.get("index", [])
    extra = [*options.extra_index_url] or os.environ.get("UV_INDEX", "").split()
    extra += os.environ.get("UV_EXTRA_INDEX_URL", pip_settings.get("extra-index-url", "")).split()
    default = options.index_url or os.environ.get("UV_DEFAULT_INDEX") or os.environ.get("UV_INDEX_URL")
    default = default or pip_settings.get("index-url")

    candidates = [_parse_index(text, in_files) for text in extra]
    if default:
        candidates.append(_parse_index(default, in_files) | {"default": True})
    candidates += in_files
    candidates += [{"url": url} for url in uv_files.get("extra-index-url", ())]
    if "index-url" in uv_files:
        candidates.append({"url": uv_files["index-url"], "default": True})

    # Of the indexes with one name the first counts. One without a name goes by its position, so it always counts.
    by_name: dict[object, TomlTable] = {}
    for position, index in enumerate(candidates):
        by_name.setdefault(str(index.get("name", "")) or position, _with_login_from_variables(index))
    defaults = [index for index in by_name.values() if index.get("default")]
    return [index for index in by_name.values() if not index.get("default")] + defaults[:1]


def list_links(options: PackageSourceOptions, pip_settings: Mapping[str, str], uv_files: TomlTable) -> list[str]:
    """Return the URL of each folder and page of --find-links. Like pip, pass over a missing folder of pip's."""
    for link in options.find_links:
        if not _is_url_or_exists(link):
            raise InputError(f"--find-links {link}: there is no such folder")
    links = [*options.find_links, *filter(None, os.environ.get("UV_FIND_LINKS", "").split(","))]
    links += filter(_is_url_or_exists, pip_settings.get("find-links", "").split())
    links += uv_files.get("find-links", ())
    return list(dict.fromkeys(map(as_url, links)))


def login_variables(index_name: str) -> tuple[str, str]:
    """Return the names of the variables from which uv takes the user name and the password of an index."""
    stem = re.sub(r"[^A-Z0-9]", "_", index_name.upper())
    return f"UV_INDEX_{stem}_USERNAME", f"UV_INDEX_{stem}_PASSWORD"


def _parse_index(text: str, in_files: list[TomlTable]) -> TomlTable:
    """Return the index that a text stands for: a location, `NAME=LOCATION`, or the name of one in uv's files."""
    if named := _NAMED_INDEX.fullmatch(text):
        return {"name": named["name"], "url": as_url(named["location"])}
    for index in in_files:
        if index.get("name") == text and not os.path.exists(text):
            return {key: value for key, value in index.items() if key not in ("explicit", "default")}
    return {"url": as_url(text)}


def _with_login_from_variables(index: TomlTable) -> TomlTable:
    if "name" not in index or not is_remote(index["url"]):
        return index
    user, password = (os.environ.get(name, "") for name in login_variables(str(index["name"])))
    if not user and not password:
        return index
    return index | {"url": with_credentials(index["url"], user, password)}


def _is_url_or_exists(link: str) -> bool:
    return "://" in link or os.path.exists(link)
