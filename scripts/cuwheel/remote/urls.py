"""Take apart a location, which is either a URL or a path."""

import re
import urllib.parse
import urllib.request
from pathlib import Path


def local_path(location: str) -> Path | None:
    """Return the path for a plain path or a `file:` URL, and None for any other URL."""
    if location.startswith("file:"):
        return Path(urllib.request.url2pathname(urllib.parse.urlsplit(location).path))
    if "://" in location:
        return None
    return Path(location)


def filename_of(url: str) -> str:
    """Return the last part of a URL's path, unquoted."""
    path = urllib.parse.unquote(urllib.parse.urlsplit(url).path)
    return path.rpartition("/")[2]


def without_credentials(url: str) -> str:
    """Return the URL without its `user:password@`."""
    return re.sub(r"(?<=://)[^/]+@", "", url)
