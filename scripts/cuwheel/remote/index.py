"""List a package's files on package indexes, on --find-links pages and in folders. unearth parses the pages."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from cuwheel.errors import InputError, MachineError
from cuwheel.remote.http import HttpClient, NotFoundError
from cuwheel.remote.urls import filename_of, local_path
from cuwheel.remote.uv import Sources
from cuwheel.util.redaction import redact
from cuwheel.wheel.name import parse_name

if TYPE_CHECKING:
    from urllib3 import BaseHTTPResponse

_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}
_YANKED_WITHOUT_VALUE = re.compile(r"\bdata-yanked(?=\s*>|\s+[^\s=])")  # PEP 592 allows it, and unearth misses it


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


def find_links(
    package: str, sources: Sources, client: HttpClient, is_wanted: Callable[[Link, str], bool] = is_wheel_of
) -> list[Link]:
    """Return a package's wheels, or its files of another kind that `is_wanted` accepts."""
    links = []
    for location in sources.links:  # the folders and pages of --find-links
        links += _links_at(location, client)
    for index_url in sources.indexes:
        on_this_index = _links_at(f"{index_url.rstrip('/')}/{package}/", client)
        links += on_this_index
        if on_this_index and sources.first_wins:
            break
    return [link for link in links if is_wanted(link, package)]


def _links_at(location: str, client: HttpClient) -> list[Link]:
    """Return the links on a page, and the files in a folder. A missing page or folder has no links."""
    if path := local_path(location):
        return _local_links(path.absolute())
    try:
        return client.fetch(location, _parse_response, _ACCEPT)
    except NotFoundError:
        return []


def _local_links(path: Path) -> list[Link]:
    if path.is_dir():
        files = [Link(file.as_uri()) for file in sorted(path.iterdir())]
        return [*_local_links(path / "index.html"), *files]
    if path.is_file():
        return _parse_page(path.as_uri(), path.read_text("utf-8", "replace"), is_json=False)
    return []


def _parse_response(response: "BaseHTTPResponse") -> list[Link]:
    text = response.read().decode("utf-8", "replace")
    return _parse_page(response.url or "", text, is_json="json" in response.headers.get("Content-Type", ""))


def _parse_page(url: str, text: str, is_json: bool) -> list[Link]:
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
        raise MachineError(f"{redact(url)} is not a page of a package index") from None
    return links
