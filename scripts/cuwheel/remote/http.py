"""Fetch over HTTP through httpx2, with the certificates, proxy and credentials that pip or uv would use.

httpx2 is imported at the first request, so that a run which needs only the cache does not wait for it.
"""

import contextlib
import netrc
import os
import ssl
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

from cuwheel.errors import MachineError
from cuwheel.remote.urls import without_credentials
from cuwheel.util.redaction import redact
from cuwheel.util.threads import OncePerKey

if TYPE_CHECKING:
    import httpx2


T = TypeVar("T")
Headers = Mapping[str, str]
_ATTEMPTS = 4
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)  # worth another attempt
_LONGEST_WAIT_SECONDS = 60
_DEFAULT_TIMEOUT_SECONDS = 60
# Ranges and sizes must count the file's own bytes, so nothing may be compressed on the way.
_HEADERS = {"User-Agent": "cuwheel", "Accept-Encoding": "identity"}


class NotFoundError(MachineError):
    """The server has no such page."""


class RefusedError(MachineError):
    """The server gave an error, other than 404, that trying again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class HttpClient:
    """An HTTP client that tries again when a server is busy or a connection drops.

    `environment` has the network settings under uv's names, such as SSL_CERT_FILE. A login in one of `index_urls` is
    sent with every request to that host.
    """

    def __init__(self, environment: Mapping[str, str], index_urls: Iterable[str]) -> None:
        self._environment = environment
        self._sessions = OncePerKey["httpx2.Client"]()  # by host, as the settings differ from one to another
        self._logins = {}
        for url in map(urllib.parse.urlsplit, index_urls):
            if url.username:
                self._logins[url.hostname] = (
                    urllib.parse.unquote(url.username),
                    urllib.parse.unquote(url.password or ""),
                )

    def fetch(
        self, url: str, read: "Callable[[httpx2.Response], T]", headers: Headers | Callable[[], Headers] | None = None
    ) -> T:
        """Return what `read` makes of the response to a GET. Each attempt calls `read` and `headers` again."""
        import httpx2

        failure = f"cannot fetch {redact(url.partition('?')[0])}"
        for attempt in range(_ATTEMPTS):
            wait_seconds = 0.2 * 3**attempt
            request_headers = headers() if callable(headers) else headers
            try:
                with self._session_for(url).stream(
                    "GET", without_credentials(url), headers=request_headers
                ) as response:
                    return read(response.raise_for_status())
            except httpx2.HTTPStatusError as error:
                status = error.response.status_code
                problem = f"the server answered {status}"
                if status == HTTPStatus.NOT_FOUND:
                    raise NotFoundError(f"{failure}: {problem}") from None
                if status not in _BUSY_STATUSES:
                    raise RefusedError(f"{failure}: {problem}", status) from None
                retry_after = error.response.headers.get("Retry-After", "")
                if retry_after.isdecimal():
                    wait_seconds = min(int(retry_after), _LONGEST_WAIT_SECONDS)
            except (httpx2.RemoteProtocolError, httpx2.ReadError, ConnectionError):
                problem = "the connection was dropped"
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                problem = redact(str(error))
            if attempt < _ATTEMPTS - 1:
                time.sleep(wait_seconds)
        raise MachineError(f"{failure}: {problem}")

    def size(self, url: str) -> int:
        """Return the size of a file without fetching it, or 0 if the server does not say."""

        def read_size(response: "httpx2.Response") -> int:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            if total.isdecimal():
                return int(total)
            return int(response.headers.get("Content-Length", 0))

        return self.fetch(url, read_size, {"Range": "bytes=0-0"})

    def _session_for(self, url: str) -> "httpx2.Client":
        parts = urllib.parse.urlsplit(without_credentials(url))
        return self._sessions.get(f"{parts.scheme}://{parts.netloc}", lambda: self._open_session(parts))

    def _open_session(self, url: urllib.parse.SplitResult) -> "httpx2.Client":
        """Return a client for one host. httpx2 does not send its login to another host after a redirect."""
        import httpx2

        try:
            return httpx2.Client(
                auth=self._login(url),
                headers=_HEADERS,
                verify=self._tls_context(url),
                proxy=self._pips_proxy(url),
                timeout=float(self._environment.get("UV_HTTP_TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS),
                follow_redirects=True,
            )
        except (ValueError, httpx2.InvalidURL) as error:
            raise MachineError(f"the settings for the proxy or the timeout are wrong: {redact(str(error))}") from None

    def _login(self, url: urllib.parse.SplitResult) -> "tuple[str, str] | httpx2.Auth | None":
        import httpx2

        if url.hostname in self._logins:
            return self._logins[url.hostname]
        with contextlib.suppress(OSError, netrc.NetrcParseError):  # most users have no .netrc
            return httpx2.NetRCAuth(self._environment.get("NETRC"))
        return None

    def _tls_context(self, url: urllib.parse.SplitResult) -> ssl.SSLContext:
        bundle = self._environment.get("SSL_CERT_FILE", "")
        context = ssl.create_default_context(cafile=bundle if os.path.isfile(bundle) else None)
        trusted_hosts = self._environment.get("UV_INSECURE_HOST", "").split()
        if url.hostname in trusted_hosts or url.netloc in trusted_hosts:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if client_certificate := self._environment.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(client_certificate)
        return context

    def _pips_proxy(self, url: urllib.parse.SplitResult) -> str | None:
        """Return the proxy of pip's settings, if it applies. httpx2 itself reads a proxy in os.environ."""
        proxy = self._environment.get(f"{url.scheme.upper()}_PROXY")
        if not proxy or url.scheme in urllib.request.getproxies() or urllib.request.proxy_bypass(url.netloc):
            return None
        if "://" not in proxy:
            return f"http://{proxy}"
        return proxy
