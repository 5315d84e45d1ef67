"""Take apart a location, which is either a URL or a path."""

import os
import re
import urllib.parse
from pathlib import Path


def local_path(location: str) -> Path | None:
    """Return the path for a plain path or a `file:` URL, and None for any other URL."""
    if location.startswith("file:"):
        from urllib.request import url2pathname  # only now, as it brings all of ssl and http

        return Path(url2pathname(urllib.parse.urlsplit(location).path))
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


def as_url(location: str, base_folder: Path | None = None) -> str:
    """Return a location as a URL, in which no character of a path has another meaning, as `,` and `#` do for uv."""
    if "://" in location:
        return location
    return Path(os.path.abspath(os.path.join(base_folder or "", location))).as_uri()


def is_remote(location: str) -> bool:
    """Return whether a location is on a server."""
    return local_path(location) is None


def credentials_in(url: str) -> tuple[str, str]:
    """Return the user name and the password of a URL, unquoted. Either may be empty."""
    parts = urllib.parse.urlsplit(url)
    return urllib.parse.unquote(parts.username or ""), urllib.parse.unquote(parts.password or "")


def with_credentials(url: str, user: str, password: str) -> str:
    """Return the URL with this `user:password@`, in the place of any that it has."""
    quoted = ":".join(urllib.parse.quote(part, safe="") for part in (user, password))
    return without_credentials(url).replace("://", f"://{quoted}@", 1)
