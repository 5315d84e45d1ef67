"""Fetch from an index with the certificates, proxy and credentials that pip or uv would use."""

import base64
import contextlib
import http.client
import io
import netrc
import os
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import TypeVar

from cuwheel.errors import MachineError
from cuwheel.remote.urls import without_credentials
from cuwheel.util.redaction import redact

T = TypeVar("T")
_TRIES, _BUSY = 4, (408, 429, 500, 502, 503, 504)
_READ_AHEAD, _LONGEST_PAUSE = 1 << 16, 60


class NotFoundError(MachineError):
    """The server has no such page."""


class RefusedError(MachineError):
    """The server gave another answer that trying again would not change."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class NoRangesError(Exception):
    """The server sends only whole files."""


class Client:
    def __init__(self, environment: Mapping[str, str], indexes: Iterable[str]) -> None:
        self.environment = environment
        self.logins = {
            parts.hostname: (urllib.parse.unquote(parts.username), urllib.parse.unquote(parts.password or ""))
            for parts in map(urllib.parse.urlsplit, indexes)
            if parts.username
        }

    def fetch(
        self,
        url: str,
        use: Callable[[http.client.HTTPResponse], T],
        headers: Mapping[str, str] | Callable[[], Mapping[str, str]] | None = None,
    ) -> T:
        """`use` the response, from the start again if the connection drops or the server is busy."""
        address = urllib.parse.urlsplit(url)
        insecure = self.environment.get("UV_INSECURE_HOST", "").split()
        opener = self._unverified if address.hostname in insecure or address.netloc in insecure else self._opener
        shown = redact(url.partition("?")[0])
        for attempt in range(_TRIES):
            request, pause = self._request(url, headers() if callable(headers) else headers or {}), 0.2 * 3**attempt
            try:
                with opener.open(request, timeout=float(self.environment.get("UV_HTTP_TIMEOUT") or 60)) as response:
                    return use(response)
            except urllib.error.HTTPError as error:
                error.close()
                problem = f"the server answered {error.code}"
                if error.code == 404:
                    raise NotFoundError(f"cannot fetch {shown}: {problem}") from None
                if error.code not in _BUSY:
                    raise RefusedError(f"cannot fetch {shown}: {problem}", error.code) from None
                if (asked := error.headers.get("Retry-After", "")).isdecimal():
                    pause = min(int(asked), _LONGEST_PAUSE)
            except (
                urllib.error.URLError,
                http.client.HTTPException,
                ConnectionError,
                TimeoutError,
                ssl.SSLError,
            ) as error:
                problem = str(getattr(error, "reason", error))
            if attempt < _TRIES - 1:
                time.sleep(pause)
        raise MachineError(f"cannot fetch {shown}: {problem}")

    def _request(self, url: str, headers: Mapping[str, str]) -> urllib.request.Request:
        request = urllib.request.Request(without_credentials(url), headers={"User-Agent": "cuwheel", **headers})
        if login := self._login(urllib.parse.urlsplit(url).hostname):  # never passed on to where a redirect leads
            request.add_unredirected_header(
                "Authorization", "Basic " + base64.b64encode(":".join(login).encode()).decode()
            )
        return request

    def size(self, url: str) -> int:
        """Of a file, without fetching it. 0 if the server does not say."""

        def read(response: http.client.HTTPResponse) -> int:
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
            return int(total) if total.isdecimal() else response.length or 0

        return self.fetch(url, read, {"Range": "bytes=0-0"})

    def _login(self, host: str | None) -> tuple[str, str] | None:
        if host in self.logins:
            return self.logins[host]
        with contextlib.suppress(OSError, netrc.NetrcParseError):
            if entry := netrc.netrc(self.environment.get("NETRC")).authenticators(host or ""):
                return entry[0], entry[2] or ""
        return None

    @cached_property
    def _opener(self) -> urllib.request.OpenerDirector:
        bundle = self.environment.get("SSL_CERT_FILE", "")
        return self._build(ssl.create_default_context(cafile=bundle if os.path.isfile(bundle) else None))

    @cached_property
    def _unverified(self) -> urllib.request.OpenerDirector:
        context = ssl.create_default_context()
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        return self._build(context)

    def _build(self, context: ssl.SSLContext) -> urllib.request.OpenerDirector:
        if certificate := self.environment.get("SSL_CLIENT_CERT"):
            context.load_cert_chain(certificate)
        proxies = {scheme: self.environment.get(f"{scheme.upper()}_PROXY", "") for scheme in ("http", "https")}
        handler = urllib.request.ProxyHandler({k: v for k, v in proxies.items() if v} | urllib.request.getproxies())
        return urllib.request.build_opener(handler, urllib.request.HTTPSHandler(context=context))


class RemoteFile(io.BytesIO):
    """Enough of a file for zipfile, over range requests."""

    def __init__(self, client: Client, url: str) -> None:
        super().__init__()
        self.client, self.url, self.size, self.position = client, url, 0, 0
        self.spans: list[tuple[int, bytes]] = []
        self._fetch(f"-{_READ_AHEAD}")

    def tell(self) -> int:
        return self.position

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self.position = max(offset + (0, self.position, self.size)[whence], 0)
        return self.position

    def read(self, size: int | None = -1) -> bytes:
        start = self.position
        end = self.size if size is None or size < 0 else min(start + size, self.size)
        if end <= start:
            return b""
        span = next((span for span in self.spans if span[0] <= start and end <= span[0] + len(span[1])), None)
        first, data = span or self._fetch(f"{start}-{min(max(end, start + _READ_AHEAD), self.size) - 1}")
        self.position = end
        return data[start - first : end - first]

    def _fetch(self, span: str) -> tuple[int, bytes]:
        def keep(response: http.client.HTTPResponse) -> tuple[int, bytes]:
            match = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", response.headers.get("Content-Range", ""))
            if response.status != 206 or match is None:
                raise NoRangesError
            self.size = int(match[2])
            return int(match[1]), response.read()

        try:
            self.spans.append(self.client.fetch(self.url, keep, {"Range": f"bytes={span}"}))
        except NotFoundError:
            raise
        except MachineError:  # some servers refuse a range that counts from the end
            raise NoRangesError from None
        return self.spans[-1]
