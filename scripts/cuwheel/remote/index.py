"""List a package's files, through the simple repository API or in a folder."""

import contextlib
import html.parser
import http.client
import json
import urllib.parse
from collections.abc import Callable, Iterator
from typing import NamedTuple

from cuwheel.errors import InputError, MachineError
from cuwheel.remote.http import Client, NotFoundError
from cuwheel.remote.urls import local_path
from cuwheel.remote.uv import Sources
from cuwheel.util.redaction import redact
from cuwheel.wheel.name import parse_name

_ACCEPT = {"Accept": "application/vnd.pypi.simple.v1+json, text/html;q=0.1"}


class Link(NamedTuple):
    url: str
    sha256: str = ""
    requires_python: str = ""
    yanked: bool = False

    @property
    def filename(self) -> str:
        return urllib.parse.unquote(urllib.parse.urlsplit(self.url).path).rpartition("/")[2]


def _is_wheel_of(link: Link, name: str) -> bool:
    """A variant is left out, as an installer takes one only when a plugin tells it to."""
    with contextlib.suppress(InputError):
        return (parse_name(link.filename).name, parse_name(link.filename).variant) == (name, "")
    return False


def links(
    name: str, sources: Sources, client: Client, is_wanted: Callable[[Link, str], bool] = _is_wheel_of
) -> list[Link]:
    """Return a package's wheels, or the files of another kind that `is_wanted` accepts."""
    found = [link for place in sources.links for link in _page(place, client) if is_wanted(link, name)]
    for index in sources.indexes:
        page = list(_page(f"{index.rstrip('/')}/{name}/", client))
        found += (link for link in page if is_wanted(link, name))
        if page and sources.first_wins:
            break
    return found


def _page(location: str, client: Client) -> Iterator[Link]:
    path = local_path(location)
    if path is None:
        with contextlib.suppress(NotFoundError):
            yield from client.fetch(location, _read_page, _ACCEPT)
        return
    page = path / "index.html" if path.is_dir() else path
    if page.is_file():
        yield from _Anchors(page.absolute().as_uri(), page.read_text("utf-8", "replace")).links
    if path.is_dir():
        yield from (Link(file.absolute().as_uri()) for file in sorted(path.iterdir()))


def _read_page(response: http.client.HTTPResponse) -> list[Link]:
    text = response.read().decode("utf-8", "replace")
    if "json" not in response.headers.get_content_type():
        return _Anchors(response.url, text).links
    try:
        return [
            Link(
                urllib.parse.urljoin(response.url, file["url"]),
                file.get("hashes", {}).get("sha256", ""),
                file.get("requires-python") or "",
                bool(file.get("yanked")),
            )
            for file in json.loads(text)["files"]
        ]
    except (ValueError, KeyError, TypeError):
        raise MachineError(f"{redact(response.url)} is not a page of a package index") from None


class _Anchors(html.parser.HTMLParser):
    def __init__(self, base: str, text: str) -> None:
        super().__init__()
        self.base = base
        self.links: list[Link] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = dict(attrs)
        if tag == "a" and (target := values.get("href")):
            url, _, fragment = urllib.parse.urljoin(self.base, target).partition("#")
            sha256 = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else ""
            self.links.append(Link(url, sha256, values.get("data-requires-python") or "", "data-yanked" in values))
