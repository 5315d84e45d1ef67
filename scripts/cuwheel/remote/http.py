"""Fetch over HTTP through urllib3, with the certificates, proxy and credentials that pip or uv would use.

urllib3 and ssl are imported at the first request, so that a run which needs only the cache does not wait for them.
urllib3 is used and not httpx2, which takes three times the CPU for each byte and so slows the download of a toolkit.

The errors here are kinds of MachineError, which blames the environment and gives exit code 3.
"""

import contextlib
import os
import time
import urllib.parse
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import TYPE_CHECKING, TypeVar

from cuwheel.errors import MachineError
from cuwheel.remote.logins import Logins, basic_login
from cuwheel.remote.urls import credentials_in, without_credentials
from cuwheel.util.redaction import redact
from cuwheel.util.threads import OncePerKey

if TYPE_CHECKING:
    from ssl import SSLContext

    from urllib3 import BaseHTTPResponse, PoolManager

T = TypeVar("T")
Headers = Mapping[str, str]
_RETRIES = 3
_BACKOFF_SECONDS = 0.4
_BUSY_STATUSES = (408, 429, 500, 502, 503, 504)  # worth another attempt
_LONGEST_WAIT_SECONDS = 60  # whatever a server's Retry-After asks for
_MOST_REDIRECTS = 10
_CHUNK_BYTES = 1 << 20
_CONNECTIONS_PER_HOST = 8
_DEFAULT_TIMEOUT_SECONDS = 60
_SYSTEM_BUNDLES = ("/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem")


class ServerError(MachineError):
    """A server could not be reached, or did not send what was asked for. That says nothing of any wheel."""


class NotFoundError(ServerError):
    """The server has no such page."""


class RequestRefusedError(ServerError):
    """The server gave an error, other than 404, that trying again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class HttpClient:
    """An HTTP client that tries again when a server is busy or a connection drops.

    `environment` has the network settings under uv's names, such as SSL_CERT_FILE. `logins` decides which login,
    if any, goes with each request.
    """

    def __init__(self, environment: Mapping[str, str], logins: Logins) -> None:
        self.logins = logins
        self._environment = environment
        self._pools = OncePerKey["PoolManager"]()  # by server, since the proxy and the trust differ from one to another

    def fetch(
        self, url: str, read: "Callable[[BaseHTTPResponse], T]", headers: Headers | Callable[[], Headers] | None = None
    ) -> T:
        """Return what `read` makes of the response to a GET.

        urllib3 itself tries again until a response starts. If the body is then cut short, `headers` and `read` are
        called again here, so that a download can go on from where it stopped.
        """
        from urllib3.exceptions import HTTPError, ProtocolError, ReadTimeoutError, SSLError

        failure = f"cannot fetch {redact(url.partition('?')[0])}"
        for attempt in range(_RETRIES + 1):
            time.sleep(attempt * _BACKOFF_SECONDS)
            request_headers = headers() if callable(headers) else headers
            try:
                with contextlib.closing(self._open(without_credentials(url), request_headers or {})) as response:
                    _raise_for_status(response.status, failure)
                    return read(response)
            except (ProtocolError, ReadTimeoutError, SSLError, ConnectionError):
                continue
            except HTTPError as error:
                reason = getattr(error, "reason", None) or error
                raise ServerError(f"{failure}: {redact(str(reason.__cause__ or reason))}") from None
        raise ServerError(f"{failure}: the connection was dropped")

    def size(self, url: str) -> int:
        """Return the size of a file without fetching it, or 0 if the server does not say."""

        def read_size(response: "BaseHTTPResponse") -> int:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            if total.isdecimal():
                return int(total)
            return response.length_remaining or 0

        return self.fetch(url, read_size, {"Range": "bytes=0-0"})

    def _open(self, url: str, headers: Headers) -> "BaseHTTPResponse":
        """Return the response after any redirects, with its body unread.

        Redirects are followed here, because the next server may need another proxy, and must not get this one's login.
        """
        import urllib3

        retries = urllib3.Retry(
            total=_RETRIES,
            backoff_factor=_BACKOFF_SECONDS,
            status_forcelist=_BUSY_STATUSES,
            retry_after_max=_LONGEST_WAIT_SECONDS,
            raise_on_status=False,
        )
        for redirects in range(_MOST_REDIRECTS):
            own_headers = {"User-Agent": "cuwheel"}
            if login := self.logins.for_request(url, is_redirected=redirects > 0):
                own_headers["Authorization"] = login
            response = self._pool_for(url).request(
                "GET", url, headers={**own_headers, **headers}, retries=retries, redirect=False, preload_content=False
            )
            response.url = url
            location = response.get_redirect_location()
            if not location:
                break
            response.close()
            url = without_credentials(urllib.parse.urljoin(url, location))
        return response

    def _pool_for(self, url: str) -> "PoolManager":
        parts = urllib.parse.urlsplit(url)
        return self._pools.get(f"{parts.scheme}://{parts.netloc}", lambda: self._make_pool(parts))

    def _make_pool(self, url: urllib.parse.SplitResult) -> "PoolManager":
        """Return the pool of connections to one server, through the proxy that applies to it, if any."""
        import ssl
        import urllib.request

        import urllib3

        context = self._tls_context(url)
        if context.verify_mode == ssl.CERT_NONE:  # the user has asked for that
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)
        timeout = float(self._environment.get("UV_HTTP_TIMEOUT") or _DEFAULT_TIMEOUT_SECONDS)
        proxy = urllib.request.getproxies().get(url.scheme) or self._environment.get(f"{url.scheme.upper()}_PROXY")
        if not proxy or urllib.request.proxy_bypass(url.netloc):  # NO_PROXY exempts a host
            return urllib3.PoolManager(ssl_context=context, timeout=timeout, maxsize=_CONNECTIONS_PER_HOST)
        if "://" not in proxy:
            proxy = f"http://{proxy}"
        proxy_headers = {}
        if any(credentials_in(proxy)):
            proxy_headers["Proxy-Authorization"] = basic_login(*credentials_in(proxy))
        return urllib3.proxy_from_url(
            without_credentials(proxy),
            proxy_headers=proxy_headers,
            ssl_context=context,
            timeout=timeout,
            maxsize=_CONNECTIONS_PER_HOST,
        )

    def _tls_context(self, url: urllib.parse.SplitResult) -> "SSLContext":
        """Return a context that trusts what uv is set up to trust."""
        import ssl

        context = ssl.create_default_context()
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # it refuses many a private authority that uv accepts
        locations = [
            self._environment.get("SSL_CERT_FILE") or system_ca_bundle(),
            self._environment.get("PIP_CERT", ""),
        ]
        for location in (*locations, *self._environment.get("SSL_CERT_DIR", "").split(os.pathsep)):
            if os.path.isdir(location):
                context.load_verify_locations(capath=location)
            elif os.path.isfile(location) and not _is_loaded_by_default(location):
                context.load_verify_locations(location)
        trusted_hosts = [host.rpartition("://")[2] for host in self._environment.get("UV_INSECURE_HOST", "").split()]
        if url.hostname in trusted_hosts or url.netloc in trusted_hosts:
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        if client_certificate := self._environment.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(client_certificate)
        return context


def system_ca_bundle() -> str:
    """Return the file of the certificates that a Linux system trusts, or an empty string.

    A Python from conda or from uv does not always look there.
    """
    return next(filter(os.path.isfile, _SYSTEM_BUNDLES), "")


def read_chunks(response: "BaseHTTPResponse") -> Iterator[bytes]:
    """Yield a response's body piece by piece, as it was sent."""
    while chunk := response.read(_CHUNK_BYTES, decode_content=False):
        yield chunk


def _is_loaded_by_default(bundle: str) -> bool:
    import ssl

    default_bundle = ssl.get_default_verify_paths().cafile
    return default_bundle is not None and os.path.samefile(bundle, default_bundle)


def _raise_for_status(status: int, failure: str) -> None:
    """Raise the error for any status but a success. `failure` is the start of its message."""
    message = f"{failure}: the server answered {status}"
    if status == HTTPStatus.NOT_FOUND:
        raise NotFoundError(message)
    if status in _BUSY_STATUSES:
        raise ServerError(message)
    if status >= HTTPStatus.MULTIPLE_CHOICES:
        raise RequestRefusedError(message, status)
