"""GitHub's REST API through ghapi, with the paging and the retries that it leaves to its caller."""

import itertools
import logging
import os
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from cuwheel.errors import InputError, MachineError
from cuwheel.util import optional_deps

log = logging.getLogger(__name__)
_TRIES, _PAGE = 4, 100
_LONGEST_WAIT = 600  # seconds; a primary limit may take an hour to reset, and the job is not kept for that


class RefusedError(MachineError):
    """The token may not do this, or there is no such thing."""


class _BusyError(Exception):
    def __init__(self, problem: str, pause: float | None = None) -> None:
        super().__init__(problem)
        self.pause = pause


class Api:
    """For the repository, and at the address, that the runner's variables give. That covers GitHub Enterprise."""

    def __init__(self, token: str) -> None:
        self.repository, self.address = os.environ.get("GITHUB_REPOSITORY", ""), os.environ.get("GITHUB_API_URL", "")
        if "/" not in self.repository or not self.address:
            raise InputError("GitHub's API needs GITHUB_REPOSITORY and GITHUB_API_URL, which a runner sets")
        if not (token and token.isascii() and token.isprintable()):
            raise InputError("the token is empty, or has a character that no token has")
        optional_deps.require("ghapi", "ghapi")
        from ghapi.core import GhSyncTransport

        # GhApi adds a method for each of 1,200 endpoints to this, and fails to with some releases of fastcore.
        headers = {"Accept": "application/vnd.github+json", "Authorization": f"Bearer {token}", "User-Agent": "cuwheel"}
        self._transport: Any = GhSyncTransport(base_headers=headers, retries=0)  # type: ignore[no-untyped-call]

    def pages(self, path: str, key: str = "", **query: str) -> Iterator[Any]:
        """A list's items. `key` names the list where the answer wraps it in an object."""
        for page in itertools.count(1):
            answer = self.call("GET", path, query={**query, "per_page": _PAGE, "page": page})
            items = answer.get(key) if key and isinstance(answer, dict) else answer
            if not isinstance(items, list):
                raise MachineError(f"{self.address} did not answer GET {path} as GitHub's API does")
            yield from items
            if not items or 'rel="next"' not in self._transport.recv_hdrs.get("link", ""):
                return

    def call(
        self,
        verb: str,
        path: str,
        data: Mapping[str, Any] | None = None,
        query: Mapping[str, Any] | None = None,
        done: Callable[[], Any] | None = None,
    ) -> Any:
        """A POST may take effect and still fail. `done` looks for what it made, so that it is not made twice."""
        attempt = 0
        while True:
            try:
                return self._once(verb, path, data, query)
            except _BusyError as busy:
                pause = 0.5 * 3**attempt if busy.pause is None else busy.pause
                if (attempt := attempt + 1) == _TRIES or pause > _LONGEST_WAIT:
                    raise MachineError(f"GitHub's API did not take {verb} {path}: {busy}") from None
                log.info("%s; trying again in %.0f s", busy, pause)
                time.sleep(pause)
            if done and (made := done()):
                return made

    def _once(self, verb: str, path: str, data: Mapping[str, Any] | None, query: Mapping[str, Any] | None) -> Any:
        import httpx2

        url = self.address.rstrip("/") + path
        try:
            return self._transport.request(verb, url, params=query, json=data, raw=True).json()
        except httpx2.HTTPStatusError as error:
            raise _failure(error.response, f"{verb} {path}") from None
        except httpx2.HTTPError as error:
            raise _BusyError(str(error) or type(error).__name__) from None
        except ValueError:
            raise _BusyError("the answer is not JSON") from None


def _failure(response: Any, request: str) -> Exception:
    """The rules are those of "Rate limits for the REST API" in GitHub's documentation."""
    status, headers = response.status_code, response.headers
    try:
        problem = f"{status} {response.json()['message']}"
    except (ValueError, KeyError, TypeError):
        problem = f"the server answered {status}"
    if status >= 500:
        return _BusyError(problem)
    if status in (403, 429):
        if headers.get("retry-after", "").isdecimal():
            return _BusyError(problem, int(headers["retry-after"]))
        if headers.get("x-ratelimit-remaining") == "0" and headers.get("x-ratelimit-reset", "").isdecimal():
            return _BusyError(problem, max(int(headers["x-ratelimit-reset"]) - time.time(), 0) + 1)
        if status == 429 or "rate limit" in problem.lower():
            return _BusyError(problem, 60)
    return (RefusedError if status in (403, 404, 410) else MachineError)(f"GitHub's API refused {request}: {problem}")
