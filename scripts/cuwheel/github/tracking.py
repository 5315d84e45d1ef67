"""Keep one GitHub issue for a sweep: open while a wheel is broken, and silent while nothing changes.

A sweep is the scheduled check of wheels against their newest dependencies. It runs in several cells, each a system,
CUDA and Python. A `Swept` entry is its outcome for one wheel (`subject`) in one cell: the `problems` found, those that
are `cured`, or in `unknown` the reason why it could not be judged. A culprit is the release that caused a problem.

The issue's body starts with a hidden header, `<!-- cuwheel-sweep NAME ID ID ... -->`. NAME is a hash of the sweep's
name, by which the issue is found again. Each ID stands for a problem that the issue has reported, as `CELL.PROBLEM`
with a hash for each part.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from cuwheel.errors import CuwheelError
from cuwheel.github.own_issue import LONGEST_BODY, LONGEST_TITLE, ManagedIssue, link_to_run
from cuwheel.remote.github_api import AccessDeniedError, GitHubApi
from cuwheel.render import markdown_syntax, matrix_tables
from cuwheel.results import Result
from cuwheel.results.matrix import Swept
from cuwheel.storage.cache import make_cache_key
from cuwheel.util.text import count_with_noun, list_first_few

LABEL = "cuwheel-sweep"
_MOST_PROBLEM_IDS = 1000  # so that the header leaves room in the body for the table
_PROBLEM_ID = re.compile(r"\b\w{8}\.\w{8}\b")
_IDS_IN_HEADER = re.compile(r"(?<=\A<!-- cuwheel-sweep \w{8} )[^>]*")  # with the `--` that follows them


class _Update(NamedTuple):
    """What became of the issue."""

    number: int | None  # None if there is no issue
    description: str


def track(result: Result, name: str, token: str) -> str:
    """Update the issue of the sweep called `name`, and add the step `issue`. Return the issue's number, if any."""
    try:
        with result.step("issue") as step:
            try:
                update = _TrackingIssue(GitHubApi(token), name, result.sweep or []).update()
            except AccessDeniedError as error:
                step.skip(f"{error}; the repository needs issues, and the token `issues: write`")
                return ""
            step.reason = update.description
            return str(update.number or "")
    except CuwheelError as error:
        result.error = result.error or str(error)
        result.exit_code = max(result.exit_code, error.exit_code)
        return ""


class _TrackingIssue:
    """The issue of one sweep, which may not exist yet. `entries` are what the sweep found, for each wheel and cell."""

    def __init__(self, api: GitHubApi, sweep_name: str, entries: Sequence[Swept]) -> None:
        self._entries = entries
        self._broken = [entry for entry in entries if entry.problems]
        self._header_start = f"<!-- cuwheel-sweep {_short_hash(sweep_name)} "
        self._issue = ManagedIssue(api, label=LABEL, header_start=self._header_start)

    def update(self) -> _Update:
        """Open, edit, reopen or close the issue, so that it says what is broken now."""
        has_news = any(entry.problems or entry.cured for entry in self._entries)
        issue = self._issue.find(also_unlabelled=has_news)
        reported_ids = _ids_in_header(issue)
        current_ids = self._current_ids(reported_ids)
        if issue is None and not current_ids:
            return _Update(None, "nothing is broken")
        if issue is None:
            return self._open(current_ids)
        if not current_ids and not reported_ids:
            return _Update(issue["number"], "nothing is broken")
        if not current_ids:
            return self._close(issue)
        # With nothing broken, the ids that remain are those of cells that could not be judged, which is no news.
        if current_ids == reported_ids or not self._broken:
            return _Update(issue["number"], f"#{issue['number']} is up to date")
        return self._report_change(issue, reported_ids, current_ids)

    def _current_ids(self, reported_ids: set[str]) -> set[str]:
        """Return the ids of today's problems. A cell that could not be judged keeps its reported ids."""
        ids = set()
        for entry in self._broken:
            for problem in entry.problems:
                ids.add(f"{_short_hash(entry.cell)}.{_short_hash(entry.subject, problem.key)}")
        unjudged_cells = {_short_hash(entry.cell) for entry in self._entries if entry.unknown}
        ids |= {problem_id for problem_id in reported_ids if problem_id.partition(".")[0] in unjudged_cells}
        return set(sorted(ids)[:_MOST_PROBLEM_IDS])

    def _open(self, problem_ids: set[str]) -> _Update:
        issue = self._issue.create(title=self._title(), body=self._body(problem_ids))
        return _Update(issue["number"], f"opened #{issue['number']}")

    def _close(self, issue: Any) -> _Update:
        fields = {"body": _IDS_IN_HEADER.sub("recovered --", issue["body"], count=1)}
        if issue["state"] == "open":
            self._issue.comment(issue["number"], "Everything passes again.")
            fields |= {"state": "closed", "state_reason": "completed"}
        self._issue.edit(issue["number"], fields)
        return _Update(issue["number"], f"closed #{issue['number']}")

    def _report_change(self, issue: Any, reported_ids: set[str], current_ids: set[str]) -> _Update:
        """Rewrite the issue, and comment on it too, since an edit notifies nobody."""
        changes = []
        if new_ids := current_ids - reported_ids:
            changes.append(f"{count_with_noun(len(new_ids), 'problem')} new")
        if gone_ids := reported_ids - current_ids:
            changes.append(f"{count_with_noun(len(gone_ids), 'problem')} cured")
        number = issue["number"]
        title = self._title()
        self._issue.comment(
            number, f"{markdown_syntax.escape(title)}: {', '.join(changes)}. The description has the details."
        )
        self._issue.edit(number, {"title": title[:LONGEST_TITLE], "body": self._body(current_ids), "state": "open"})
        verb = "updated" if issue["state"] == "open" else "reopened"
        return _Update(number, f"{verb} #{number}")

    def _title(self) -> str:
        # A subject is like `demo (py3, linux-x86_64)`, and the title takes only the package.
        wheels = list_first_few(sorted({entry.subject.partition(" (")[0] for entry in self._broken}))
        culprits = sorted(culprit.replace("==", " ") for culprit in self._culprits())
        title = f"The sweep found {wheels} broken"
        if culprits:
            title = f"{list_first_few(culprits)} broke {wheels}"
        return " ".join(title.split())

    def _body(self, problem_ids: set[str]) -> str:
        header = f"{self._header_start}{' '.join(sorted(problem_ids))} -->"
        footer = []
        if bounds := [culprit.replace("==", "<") for culprit in sorted(self._culprits())]:
            footer.append(
                f"Until it is fixed, users can install with {markdown_syntax.escape(list_first_few(bounds, 10))}."
            )
        footer.append(f"The sweep keeps this issue, and closes it when everything passes again.{link_to_run()}")
        only_problems = [replace(entry, cured=(), unknown="") for entry in self._broken]
        table = markdown_syntax.format_table(matrix_tables.tabulate_sweep(only_problems))
        room = LONGEST_BODY - len(header) - len("".join(footer))
        if len(table) > room:
            table = table[:room].rpartition("\n")[0] + "\n\nThe run's summary has the rest."
        return "\n\n".join([header, table, *footer])

    def _culprits(self) -> set[str]:
        """Return the releases that are known to have broken a wheel, as `name==version`."""
        return {problem.culprit for entry in self._broken for problem in entry.problems if problem.culprit}


def _ids_in_header(issue: Any) -> set[str]:
    if issue is None:
        return set()
    header = issue["body"].partition("-->")[0]
    return set(_PROBLEM_ID.findall(header))


def _short_hash(*parts: str) -> str:
    return make_cache_key(*parts)[:8]
