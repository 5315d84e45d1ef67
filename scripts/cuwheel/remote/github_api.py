"""Call GitHub's REST API through ghapi, with the paging and the retries that ghapi leaves to its caller.

Each failed request is a MachineError, the error for a server or the network, which gives exit code 3.
"""

import itertools
import logging
import os
import time
import urllib.parse
import weakref
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from cuwheel.errors import InputError, MachineError
from cuwheel.util import optional_deps

log = logging.getLogger(__name__)
T = TypeVar("T")
_ATTEMPTS = 4
_TIMEOUT_SECONDS = 120  # of silence, which lasts longest after a big upload
_ITEMS_PER_PAGE = 100
_LONGEST_WAIT_SECONDS = 600  # a primary rate limit may take an hour to reset, which is too long to wait
_SECONDARY_LIMIT_SECONDS = 60


class AccessDeniedError(MachineError):
    """The token may not do this, or there is no such thing. GitHub often answers both alike."""


class GitHubNotFoundError(AccessDeniedError):
    """GitHub answered 404: there is no such thing, or the token may not see it."""


class GitHubValidationError(MachineError):
    """GitHub answered 422: the request does not fit what is there, as when a name is taken."""


class RateLimit(NamedTuple):
    """The requests that a token may make in an hour."""

    limit: int
    remaining: int
    reset_time: int  # when the hour ends, in seconds since 1970


class _TemporaryError(Exception):
    """A request failed, and a retry may succeed."""

    def __init__(self, problem: str, wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.wait_seconds = wait_seconds  # None if GitHub did not say


class _SecondaryLimitError(_TemporaryError):
    """A request met a rate limit, and GitHub did not say for how long. Each wait must then be longer than the last."""


class GitHubApi:
    """A client for one repository. By default the runner's variables name it and its server, which covers Enterprise.

    With `anonymous`, an empty token is allowed, and what is public can be read.
    """

    def __init__(
        self,
        token: str,
        *,
        repository: str = "",
        api_url: str = "",
        anonymous: bool = False,
        longest_wait_seconds: float = _LONGEST_WAIT_SECONDS,
    ) -> None:
        self.repository = repository or os.environ.get("GITHUB_REPOSITORY", "")  # as owner/name
        self._api_url = (api_url or os.environ.get("GITHUB_API_URL", "")).rstrip("/")
        self._longest_wait_seconds = longest_wait_seconds
        if "/" not in self.repository or not self._api_url:
            raise InputError("GitHub's API needs GITHUB_REPOSITORY and GITHUB_API_URL, which a runner sets")
        if not ((token or anonymous) and token.isascii() and token.isprintable() and token == token.strip()):
            raise InputError("the token is empty, or has a character that no token has")
        # This makes the module importable, by installing its package if need be.
        optional_deps.require("ghapi", "ghapi")
        import httpx2
        from ghapi.core import GhSyncTransport

        headers = {"Accept": "application/vnd.github+json", "User-Agent": "cuwheel"}
        if token:
            headers["Authorization"] = f"Bearer {token}"
        # httpx2 leaves the token out when it is redirected to another server.
        self._client = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
        weakref.finalize(self, self._client.close)
        # Only the transport is used. GhApi adds a method for each endpoint, which fails with some fastcore releases.
        self._transport: Any = GhSyncTransport(client=self._client, retries=0)  # type: ignore[no-untyped-call]

    def read_rate_limit(self) -> RateLimit | None:
        """Return the primary rate limit as the last good answer gave it. An Enterprise server may have none."""
        values = [self._transport.recv_hdrs.get(f"x-ratelimit-{name}", "") for name in ("limit", "remaining", "reset")]
        if not all(value.isdecimal() for value in values):
            return None
        return RateLimit(*map(int, values))

    def list_all(self, path: str, key: str = "", **query: str) -> Iterator[Any]:
        """Yield the items on every page of a list. `key` names the list where the answer wraps it in an object."""
        for page in itertools.count(1):
            items = self.call("GET", path, query={**query, "per_page": _ITEMS_PER_PAGE, "page": page})
            if key and isinstance(items, dict):
                items = items.get(key)
            if not isinstance(items, list):
                raise MachineError(f"{self._api_url} did not answer GET {path} as GitHub's API does")
            yield from items
            if not items or 'rel="next"' not in self._transport.recv_hdrs.get("link", ""):
                return

    def call(
        self,
        method: str,
        path: str,
        body: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        find_created: Callable[[], Any] | None = None,
    ) -> Any:
        """Return the JSON answer to a request, which is tried again while GitHub is busy.

        A POST may take effect and still return an error. So before a retry, `find_created` looks for the object that
        it may have created, and that object is returned if it exists.
        """

        def send() -> Any:
            return _json_of(self._transport.request(method, self._api_url + path, params=query, json=body, raw=True))

        return self._retry(f"{method} {path}", send, find_created)

    def upload(self, url: str, file: Path, *, name: str, find_created: Callable[[], Any]) -> Any:
        """Stream a file to an `upload_url` that the API gave, and return the JSON answer. See `call` for the rest."""
        self._refuse_other_host(url)

        def send() -> Any:
            headers = {"Content-Type": "application/octet-stream"}
            with file.open("rb") as stream:
                return _json_of(
                    self._transport.request(
                        "POST", url, params={"name": name}, headers=headers, content=stream, raw=True
                    )
                )

        return self._retry(f"the upload of {name}", send, find_created)

    def download(self, path: str, read: Callable[[Iterator[bytes]], T]) -> T:
        """Return what `read` makes of the pieces of a binary answer. After a failure, `read` is called afresh."""

        def send() -> T:
            headers = {"Accept": "application/octet-stream"}
            with self._client.stream("GET", self._api_url + path, headers=headers) as response:
                if not response.is_success:
                    response.read()
                    response.raise_for_status()
                return read(response.iter_bytes())

        return self._retry(f"GET {path}", send, find_created=None)

    def _refuse_other_host(self, url: str) -> None:
        """Raise unless a URL is on the API's server or on its `uploads.` twin, the only ones that may see the token."""
        api = urllib.parse.urlsplit(self._api_url)
        target = urllib.parse.urlsplit(url)
        hosts = (api.netloc.lower(), "uploads." + api.netloc.lower().removeprefix("api."))
        if target.scheme != api.scheme or target.netloc.lower() not in hosts:
            raise MachineError(
                f"{self._api_url} asks for uploads at {target.scheme}://{target.netloc}, which is not its own server. "
                "The token is not sent there."
            )

    def _retry(self, request: str, send: Callable[[], T], find_created: Callable[[], T | None] | None) -> T:
        """Return what `send` returns, and call it again after a failure that may pass. `request` is for messages."""
        attempt = 0
        secondary_limit_seconds = _SECONDARY_LIMIT_SECONDS
        while True:
            attempt += 1
            try:
                return _send_once(request, send)
            except _TemporaryError as error:
                wait_seconds = error.wait_seconds
                if isinstance(error, _SecondaryLimitError):
                    wait_seconds = secondary_limit_seconds
                    secondary_limit_seconds *= 2
                if wait_seconds is None:
                    wait_seconds = 0.5 * 3 ** (attempt - 1)
                if attempt == _ATTEMPTS or wait_seconds > self._longest_wait_seconds:
                    raise MachineError(f"GitHub's API did not take {request}: {error}") from None
                log.info("%s; trying again in %.0f s", error, wait_seconds)
                time.sleep(wait_seconds)
            if find_created and (created := find_created()):
                return created


def _send_once(request: str, send: Callable[[], T]) -> T:
    """Return what `send` returns, with httpx2's errors turned into ours."""
    import httpx2

    try:
        return send()
    except httpx2.HTTPStatusError as error:
        raise _error_for(error.response, request) from None
    except httpx2.HTTPError as error:
        raise _TemporaryError(str(error) or type(error).__name__) from None
    except httpx2.InvalidURL as error:
        raise InputError(f"the address of GitHub's API is not a URL: {error}") from None


def _json_of(response: Any) -> Any:
    if response.status_code == HTTPStatus.NO_CONTENT:
        return None
    try:
        return response.json()
    except ValueError:
        raise _TemporaryError("the answer is not JSON") from None


def _error_for(response: Any, request: str) -> Exception:
    """Return the error for a failed response, by the rules of "Rate limits for the REST API" in GitHub's manual."""
    status = response.status_code
    headers = response.headers
    try:
        problem = f"{status} {response.json()['message']}"
    except (ValueError, KeyError, TypeError):
        problem = f"the server answered {status}"
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        return _TemporaryError(problem)
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS):
        if headers.get("retry-after", "").isdecimal():
            return _TemporaryError(problem, int(headers["retry-after"]))
        if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            seconds_to_reset = max(int(headers["x-ratelimit-reset"]) - time.time(), 0)
            return _TemporaryError(problem, seconds_to_reset + 1)
        if status == HTTPStatus.TOO_MANY_REQUESTS or "rate limit" in problem.lower():
            return _SecondaryLimitError(problem)
    message = f"GitHub's API refused {request}: {problem}"
    if status == HTTPStatus.NOT_FOUND:
        return GitHubNotFoundError(message)
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.GONE):
        return AccessDeniedError(message)
    if status == HTTPStatus.UNPROCESSABLE_ENTITY:
        return GitHubValidationError(message)
    return MachineError(message)
