"""Find the login of each source of packages, and decide which requests it is sent with.

A *source* is an index, a --find-links page or a mirror. One server often has several, each for other people. So a
login belongs to its source's *root*, which is the source's URL without a last `/simple`, and to what lies beneath.
A login is kept as the value of the header Authorization.
"""

import base64
import contextlib
import netrc
import posixpath
import subprocess
import urllib.parse
from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple

from cuwheel.remote.urls import credentials_in, is_remote, without_credentials
from cuwheel.util.threads import OncePerKey

_INDEX_SUFFIXES = ("simple", "+simple")
_DEFAULT_PORTS = {"http": 80, "https": 443}
_KEYRING_TIMEOUT_SECONDS = 120


class _Place(NamedTuple):
    """A URL, in a form that can be compared with another."""

    server: tuple[str, str, int | None]  # the scheme, the host and the port
    folders: tuple[str, ...]

    @classmethod
    def of(cls, url: str) -> "_Place":
        parts = urllib.parse.urlsplit(url)
        path = posixpath.normpath(f"/{urllib.parse.unquote(parts.path)}")
        port = None
        with contextlib.suppress(ValueError):
            port = parts.port or _DEFAULT_PORTS.get(parts.scheme)
        return cls((parts.scheme, parts.hostname or "", port), tuple(filter(None, path.split("/"))))

    @classmethod
    def root_of(cls, source: str) -> "_Place":
        server, folders = cls.of(source)
        if folders and (folders[-1] in _INDEX_SUFFIXES or folders[-1].endswith((".html", ".htm"))):
            folders = folders[:-1]
        return cls(server, folders)

    def has_server_of(self, other: "_Place") -> bool:
        """Return whether `other` is on this server. HTTPS on the same host will do for HTTP, and never the reverse."""
        host = self.server[1]
        is_upgrade = self.server == ("http", host, 80) and other.server == ("https", host, 443)
        return self.server == other.server or is_upgrade

    def shared_depth(self, other: "_Place") -> int:
        depth = 0
        for own, others in zip(self.folders, other.folders, strict=False):
            if own != others:
                break
            depth += 1
        return depth

    def contains(self, other: "_Place") -> bool:
        return self.has_server_of(other) and self.shared_depth(other) == len(self.folders)


class Logins:
    """The logins of a run's sources. Each is looked up once, when it is first needed.

    `environment` has NETRC and UV_KEYRING_PROVIDER, if they are set. `ask_uv` takes a source's URL, and returns the
    login that `uv auth login` stored for it, if any. A page or a mirror with no login in its URL, beneath a source with
    one, counts as a part of that source. An index never does.
    """

    def __init__(
        self,
        environment: Mapping[str, str],
        indexes: Iterable[str] = (),
        other_sources: Iterable[str] = (),
        ask_uv: Callable[[str], str | None] = lambda _: None,
    ) -> None:
        self._environment = environment
        self._ask_uv = ask_uv
        # A `OncePerKey` is a memo, which works each value out once however many threads ask.
        self._found = OncePerKey[str | None]()
        self._sources_by_file: dict[str, str] = {}
        indexes = list(indexes)
        roots = {source: _Place.root_of(source) for source in (*indexes, *other_sources) if is_remote(source)}
        roots_with_login = [root for source, root in roots.items() if any(credentials_in(source))]
        self._roots = {}
        for source, root in roots.items():
            is_covered = any(outer.contains(root) for outer in roots_with_login)
            if source in indexes or any(credentials_in(source)) or not is_covered:
                self._roots[source] = root

    def for_request(self, url: str, is_redirected: bool = False) -> str | None:
        """Return the login to send to a URL, if any.

        Many indexes keep their files outside their root. Such a file, on the same server, gets the login of the source
        that links to it, or else of the nearest one. The target of a redirect gets one only beneath a source's root.
        """
        place = _Place.of(url)
        on_server = [source for source, root in self._roots.items() if root.has_server_of(place)]
        owners = [source for source in on_server if self._roots[source].contains(place)]
        if is_redirected and not owners:
            return None
        if not on_server:
            return self._read_netrc(place.server[1], user="")
        if not owners and self._sources_by_file.get(url) in on_server:
            owners = [self._sources_by_file[url]]

        # The nearest source's root shares the most leading folders with the URL. In a tie, a source wins if its
        # whole URL, `/simple` included, leads to this one.
        def nearness(source: str) -> tuple[int, bool]:
            return self._roots[source].shared_depth(place), _Place.of(source).contains(place)

        candidates = owners or on_server
        best = max(map(nearness, candidates))
        logins = {self.of_source(source) for source in candidates if nearness(source) == best}
        if owners:
            logins.discard(None)  # one source may be named twice, and only once with its login
        # If the nearest sources disagree, no login is sent.
        return logins.pop() if len(logins) == 1 else None

    def of_source(self, source: str) -> str | None:
        """Return a source's own login: from its URL, .netrc, uv's store or a keyring, in uv's order."""
        return self._found.get(source, lambda: self._look_up(source))

    def note_files(self, source: str, urls: Iterable[str]) -> None:
        """Remember which files a source links to."""
        if self.has_shared_server:
            self._sources_by_file.update(dict.fromkeys(urls, source))

    @property
    def has_shared_server(self) -> bool:
        """Return whether a server has sources with different logins, so that it matters which one links to a file."""
        return any(self._has_neighbour_with_other_login(source) for source in self._roots)

    def must_stay_anonymous(self, source: str) -> bool:
        """Return whether a source has no login, and uv would lend it that of another source on its server."""
        if source not in self._roots or not self._has_neighbour_with_other_login(source):
            return False
        return self.for_request(without_credentials(source)) is None

    def _has_neighbour_with_other_login(self, source: str) -> bool:
        server = self._roots[source].server
        neighbours = [other for other, root in self._roots.items() if root.server == server and other != source]
        return any(self.of_source(other) != self.of_source(source) for other in neighbours)

    def _look_up(self, source: str) -> str | None:
        user, password = credentials_in(source)
        if password:
            return basic_login(user, password)
        host = _Place.of(source).server[1]
        login = self._read_netrc(host, user) or self._ask_uv(source) or self._ask_keyring(source, user)
        if not login and user:  # a token may stand in the place of the user's name
            return basic_login(user, "")
        return login

    def _read_netrc(self, host: str, user: str) -> str | None:
        with contextlib.suppress(OSError, netrc.NetrcParseError):  # most users have no .netrc
            if entry := netrc.netrc(self._environment.get("NETRC")).authenticators(host):
                listed_user, _account, password = entry
                if user in ("", listed_user):
                    return basic_login(listed_user, password or "")
        return None

    def _ask_keyring(self, source: str, user: str) -> str | None:
        """Ask the program `keyring` for the source's URL and then for its host, as pip and uv do."""
        if self._environment.get("UV_KEYRING_PROVIDER") != "subprocess":
            return None
        url = without_credentials(source)
        parts = urllib.parse.urlsplit(url)
        for service in (url, parts.netloc, f"{parts.scheme}://{parts.netloc}"):
            command = ["keyring", "get", service, user or "--mode=creds"]
            with contextlib.suppress(OSError, ValueError, subprocess.SubprocessError):
                lines = subprocess.check_output(
                    command,
                    stdin=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    encoding="utf-8",
                    timeout=_KEYRING_TIMEOUT_SECONDS,
                ).splitlines()
                found_user, password = (user, *lines) if user else lines
                return basic_login(found_user, password)
        return None


def basic_login(user: str, password: str) -> str:
    """Return the header's value for HTTP's basic authentication."""
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
