"""Change files on one branch of a repository on GitHub, without ever undoing another's change.

The push is never forced. So git itself refuses it if the branch has moved meanwhile, or if a failed fetch made it look
absent, and the change is then made again on what the branch has now.

A failure of git or of the remote is a MachineError, as no wheel is at fault.
"""

import logging
import os
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from cuwheel.errors import MachineError
from cuwheel.remote.logins import basic_login

log = logging.getLogger(__name__)
_ATTEMPTS = 5
_TIMEOUT_SECONDS = 900
_AUTHOR = ("github-actions[bot]", "41898282+github-actions[bot]@users.noreply.github.com")


class BranchUpdate(NamedTuple):
    """What became of a branch."""

    commit: str  # its head
    is_changed: bool


class _GitError(MachineError):
    """A command of git's has failed."""


def update_branch(url: str, *, branch: str, token: str, message: str, edit: Callable[[Path], None]) -> BranchUpdate:
    """Call `edit` with a checkout of the branch, and push what it changes. An absent branch starts empty.

    `edit` is called again, with a new checkout, if the push is refused.
    """
    attempt = 1
    while True:
        try:
            with tempfile.TemporaryDirectory(prefix="cuwheel-", ignore_cleanup_errors=True) as folder:
                checkout = _Checkout(Path(folder), url, ref=f"refs/heads/{branch}", token=token)
                checkout.fetch()
                edit(checkout.folder)
                return checkout.push(message)
        except _GitError as error:
            if attempt == _ATTEMPTS:
                raise MachineError(f"the branch {branch} could not be updated: {error}") from None
            log.info("%s; starting again", error)
            attempt += 1


class _Checkout:
    """A new repository in an empty folder, which follows one branch."""

    def __init__(self, folder: Path, url: str, *, ref: str, token: str) -> None:
        self.folder = folder
        self._url = url
        self._ref = ref
        # These go in variables, so that the token is in no file and on no command line.
        config = {
            f"http.{url}.extraHeader": f"Authorization: {basic_login('x-access-token', token)}",
            "http.followRedirects": "false",  # git would send the header on to another server
            "core.autocrlf": "false",
            "commit.gpgSign": "false",
            "user.name": _AUTHOR[0],
            "user.email": _AUTHOR[1],
        }
        self._variables = {"GIT_TERMINAL_PROMPT": "0", "GIT_CONFIG_COUNT": str(len(config))}
        for number, (key, value) in enumerate(config.items()):
            self._variables[f"GIT_CONFIG_KEY_{number}"] = key
            self._variables[f"GIT_CONFIG_VALUE_{number}"] = value

    def fetch(self) -> None:
        """Check out the branch's head, if it has one."""
        self._git("init", "--quiet")
        if self._git("ls-remote", self._url, self._ref):
            self._git("fetch", "--quiet", "--depth=1", self._url, self._ref)
            self._git("checkout", "--quiet", "FETCH_HEAD")

    def push(self, message: str) -> BranchUpdate:
        """Commit and push all that has changed, if anything has."""
        self._git("add", "--all", "--force")
        is_changed = bool(self._git("status", "--porcelain"))
        if is_changed:
            self._git("commit", "--quiet", "--message", message)
            self._git("push", "--quiet", self._url, f"HEAD:{self._ref}")
        return BranchUpdate(commit=self._git("rev-parse", "HEAD"), is_changed=is_changed)

    def _git(self, *arguments: str) -> str:
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=self.folder,
                env=os.environ | self._variables,
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise _GitError(f"git {arguments[0]} did not end") from None
        if done.returncode:
            raise _GitError(f"git {arguments[0]} failed: {done.stderr.strip()}")
        return done.stdout.strip()
