"""What started this run."""

import json
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuwheel.util.text import read_text

_PULL_REQUESTS = ("pull_request", "pull_request_target", "pull_request_review", "pull_request_review_comment")


@dataclass(frozen=True)
class Event:
    name: str
    payload: Any

    @classmethod
    def of_this_run(cls) -> "Event":
        path = os.environ.get("GITHUB_EVENT_PATH")
        return cls(os.environ.get("GITHUB_EVENT_NAME", ""), json.loads(read_text(Path(path))) if path else {})

    @property
    def is_pull_request(self) -> bool:
        return self.name in _PULL_REQUESTS

    @property
    def is_from_fork(self) -> bool:
        """A fork that was deleted is null in the payload, and counts as one too."""
        if self.is_pull_request:
            head = self._at("pull_request", "head", "repo", "full_name")
        elif self.name == "workflow_run":
            head = self._at("workflow_run", "head_repository", "full_name")
        else:
            return False
        return str(head).lower() != os.environ.get("GITHUB_REPOSITORY", "").lower()

    @property
    def in_organization(self) -> bool:
        """A schedule's payload may not say, and then it is worth asking."""
        return bool(self._at("repository", "owner", "type") != "User")

    def _at(self, *keys: str) -> Any:
        value = self.payload
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return value


def run_address() -> str:
    server, repository, run = (os.environ.get(f"GITHUB_{name}") for name in ("SERVER_URL", "REPOSITORY", "RUN_ID"))
    return f"{server}/{repository}/actions/runs/{run}" if server and repository and run else ""
