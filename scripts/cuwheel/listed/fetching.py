"""Find and read the manifest of an index that `cuwheel index` wrote, which is the file that records all its wheels."""

import urllib.parse
from typing import NamedTuple

from cuwheel.listed.manifest import MANIFEST_FILE, ListedWheel, parse_manifest
from cuwheel.remote.http import HttpClient, NotFoundError, RequestRefusedError
from cuwheel.remote.urls import as_url, local_path, without_credentials

_PARENT_FOLDERS = ("./", "../", "../../")  # a user may know the address of a label's folder, or of a project's in that


class FoundIndex(NamedTuple):
    """An index, and what it lists."""

    url: str  # of its folder, with a slash at the end and without a login
    wheels: list[ListedWheel]


def find_index(location: str, client: HttpClient) -> FoundIndex | None:
    """Return the index of which `location` is a folder or a page, or None if cuwheel wrote none there."""
    url = without_credentials(as_url(location))
    if not url.endswith(("/", ".html")):
        url += "/"
    for folder in dict.fromkeys(urllib.parse.urljoin(url, parent) for parent in _PARENT_FOLDERS):
        content = _read(folder + MANIFEST_FILE, client)
        if content.lstrip().startswith(b"{"):  # some servers answer every address with a page
            return FoundIndex(folder, parse_manifest(content, folder + MANIFEST_FILE))
    return None


def _read(url: str, client: HttpClient) -> bytes:
    """Return a file's content, or nothing if it is not there."""
    if path := local_path(url):
        return path.read_bytes() if path.is_file() else b""
    try:
        return client.fetch(url, lambda response: response.read())
    except (NotFoundError, RequestRefusedError):  # a bucket answers 403 for a file that it lacks
        return b""
