"""Read the GitHub event that started this workflow run, from the runner's variables.

scripts/job_preparation.py uses this before any dependency is installed, so it imports only the standard library.
"""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

_PULL_REQUEST_EVENTS = ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment")


@dataclass(frozen=True)
class WorkflowEvent:
    """An event's name, such as `push`, and its webhook payload."""

    name: str
    payload: Any

    @classmethod
    def of_this_run(cls) -> "WorkflowEvent":
        """Return the event of this run. Outside GitHub it has no name and an empty payload."""
        payload = {}
        if path := os.environ.get("GITHUB_EVENT_PATH"):
            payload = json.loads(Path(path).read_bytes())
        return cls(os.environ.get("GITHUB_EVENT_NAME", ""), payload)

    @property
    def is_pull_request(self) -> bool:
        """Return whether it is any of the events of a pull request."""
        return self.name in _PULL_REQUEST_EVENTS

    @property
    def is_from_fork(self) -> bool:
        """Return whether the code comes from another repository. A deleted fork, which is null, counts too."""
        if self.is_pull_request:
            head_repository = self._lookup("pull_request", "head", "repo", "full_name")
        elif self.name == "workflow_run":
            head_repository = self._lookup("workflow_run", "head_repository", "full_name")
        else:
            return False
        return str(head_repository).lower() != os.environ.get("GITHUB_REPOSITORY", "").lower()

    @property
    def is_on_default_branch(self) -> bool:
        """Return whether the run is for the default branch. A schedule always is, and its payload may not name it."""
        default_branch = self._lookup("repository", "default_branch")
        return self.name == "schedule" or os.environ.get("GITHUB_REF") == f"refs/heads/{default_branch}"

    @property
    def may_be_in_organization(self) -> bool:
        """Return False only if the owner is known to be a personal account. A scheduled run may not say."""
        return bool(self._lookup("repository", "owner", "type") != "User")

    def _lookup(self, *keys: str) -> Any:
        """Return the value at a path of keys in the payload, or None."""
        value = self.payload
        for key in keys:
            if not isinstance(value, dict):
                return None
            value = value.get(key)
        return value


def run_url() -> str:
    """Return the URL of this run's page, or an empty string outside GitHub."""
    server = os.environ.get("GITHUB_SERVER_URL")
    repository = os.environ.get("GITHUB_REPOSITORY")
    run_id = os.environ.get("GITHUB_RUN_ID")
    if not (server and repository and run_id):
        return ""
    return f"{server}/{repository}/actions/runs/{run_id}"


def tag_of_this_run() -> str:
    """Return the name of the tag that this run is for, or an empty string if it is for none."""
    ref = os.environ.get("GITHUB_REF", "")
    if not ref.startswith("refs/tags/"):
        return ""
    return ref.removeprefix("refs/tags/")
