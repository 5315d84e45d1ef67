"""Call GitHub's REST API through ghapi, with the paging and the retries that ghapi leaves to its caller."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from http import HTTPStatus
from typing import Any

from cuwheel.errors import InputError, MachineError
from cuwheel.util import optional_deps

log = logging.getLogger(__name__)
_ATTEMPTS = 4
_ITEMS_PER_PAGE = 100
_LONGEST_WAIT_SECONDS = 600  # a primary rate limit may take an hour to reset, which is too long to wait
_SECONDARY_LIMIT_SECONDS = 60


class AccessDeniedError(MachineError):
    """The token may not do this, or there is no such thing. GitHub often answers both alike."""


class _TemporaryError(Exception):
    """A request failed, and a retry may succeed."""

    def __init__(self, problem: str, wait_seconds: float | None = None) -> None:
        super().__init__(problem)
        self.wait_seconds = wait_seconds  # None if GitHub did not say


class GitHubApi:
    """A client for the repository and the server that the runner's variables name. That covers GitHub Enterprise."""

    def __init__(self, token: str) -> None:
        self.repository = os.environ.get("GITHUB_REPOSITORY", "")  # as owner/name
        self._api_url = os.environ.get("GITHUB_API_URL", "")
        if "/" not in self.repository or not self._api_url:
            raise InputError("GitHub's API needs GITHUB_REPOSITORY and GITHUB_API_URL, which a runner sets")
        if not (token and token.isascii() and token.isprintable()):
            raise InputError("the token is empty, or has a character that no token has")
        optional_deps.require("ghapi", "ghapi")
        from ghapi.core import GhSyncTransport

        # Only the transport is used. GhApi adds a method for each endpoint, which fails with some fastcore releases.
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {token}", "User-Agent": "cuwheel"}
        self._transport: Any = GhSyncTransport(base_headers=headers, retries=0)  # type: ignore[no-untyped-call]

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
        attempt = 0
        while True:
            attempt += 1
            try:
                return self._request(method, path, body, query)
            except _TemporaryError as error:
                wait_seconds = error.wait_seconds
                if wait_seconds is None:
                    wait_seconds = 0.5 * 3 ** (attempt - 1)
                if attempt == _ATTEMPTS or wait_seconds > _LONGEST_WAIT_SECONDS:
                    raise MachineError(f"GitHub's API did not take {method} {path}: {error}") from None
                log.info("%s; trying again in %.0f s", error, wait_seconds)
                time.sleep(wait_seconds)
            if find_created and (created := find_created()):
                return created

    def _request(self, method: str, path: str, body: Mapping[str, Any] | None, query: Mapping[str, Any] | None) -> Any:
        import httpx2

        url = self._api_url.rstrip("/") + path
        try:
            return self._transport.request(method, url, params=query, json=body, raw=True).json()
        except httpx2.HTTPStatusError as error:
            raise _error_for(error.response, f"{method} {path}") from None
        except httpx2.HTTPError as error:
            raise _TemporaryError(str(error) or type(error).__name__) from None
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
            return _TemporaryError(problem, _SECONDARY_LIMIT_SECONDS)
    message = f"GitHub's API refused {request}: {problem}"
    if status in (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return AccessDeniedError(message)
    return MachineError(message)
