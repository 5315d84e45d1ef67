"""Find, open, edit and comment on the one issue that a scheduled workflow keeps in its repository.

The issue is found again by its label, and by a hidden header at the start of its body.
"""

import secrets
from collections.abc import Iterable
from typing import Any

from cuwheel.github.event import run_url
from cuwheel.remote.github_api import GitHubApi

LONGEST_BODY = 60_000  # GitHub takes 65,536 characters
LONGEST_TITLE = 250  # GitHub takes 256 characters
_TRUSTED_AUTHORS = ("OWNER", "MEMBER", "COLLABORATOR")


class ManagedIssue:
    """The issue with a label and a header, which may not exist yet. An issue itself is a record from the API."""

    def __init__(self, api: GitHubApi, *, label: str, header_start: str) -> None:
        self._api = api
        self._label = label
        self._header_start = header_start
        self._issues_path = f"/repos/{api.repository}/issues"

    def find(self, *, also_unlabelled: bool) -> Any:
        """Return the issue or None. Anyone can copy a header, so it must have the label or a trusted author."""
        issue = self._first_with_header(self._api.list_all(self._issues_path, labels=self._label, state="all"))
        if issue is None and also_unlabelled:
            open_issues = self._api.list_all(self._issues_path, state="open")
            issue = self._first_with_header(filter(_has_trusted_author, open_issues))
        return issue

    def create(self, *, title: str, body: str) -> Any:
        """Open the issue, and return it."""
        fields = {"title": title[:LONGEST_TITLE], "body": body, "labels": [self._label]}
        # Before it repeats a failed request, the API client calls `find_created` to see whether it worked after all.
        return self._api.call("POST", self._issues_path, fields, find_created=lambda: self.find(also_unlabelled=True))

    def edit(self, number: int, fields: dict[str, str]) -> None:
        """Change some of the issue's fields, such as `body` and `state`."""
        self._api.call("PATCH", f"{self._issues_path}/{number}", fields)

    def comment(self, number: int, text: str) -> None:
        """Post a comment, with a hidden token by which a retry can see that it was posted after all."""
        path = f"{self._issues_path}/{number}/comments"
        token = f"<!-- {secrets.token_hex(4)} -->"

        def is_posted() -> bool:
            return any(token in comment["body"] for comment in self._api.list_all(path))

        self._api.call("POST", path, {"body": f"{text}{link_to_run()}\n\n{token}"}, find_created=is_posted)

    def _first_with_header(self, issues: Iterable[Any]) -> Any:
        for issue in issues:
            if "pull_request" not in issue and (issue["body"] or "").startswith(self._header_start):
                return issue
        return None


def link_to_run() -> str:
    """Return a sentence that links this workflow run, with a space before it. Outside GitHub, return nothing."""
    if url := run_url():
        return f" See [the run]({url})."
    return ""


def _has_trusted_author(issue: Any) -> bool:
    author = issue.get("user") or {}
    return issue.get("author_association") in _TRUSTED_AUTHORS or author.get("type") == "Bot"
