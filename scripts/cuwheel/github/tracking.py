"""Keep one issue for a sweep: open while something is broken, and silent while nothing changes."""

import re
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from cuwheel.errors import CuwheelError
from cuwheel.github import event
from cuwheel.remote.github_api import Api, RefusedError
from cuwheel.render import markdown, matrix
from cuwheel.results import Result, Status
from cuwheel.results.matrix import Swept
from cuwheel.storage.cache import digest
from cuwheel.util.text import abbreviated, counted

LABEL = "cuwheel-sweep"
_INSIDERS = ("OWNER", "MEMBER", "COLLABORATOR")
_LONGEST_BODY = 60_000  # GitHub takes 65,536 characters
_MOST_MARKS = 1000
_RECOVERED = "recovered"


def track(result: Result, name: str, token: str) -> str:
    """Add the step `issue` to a sweep's result. Returns the issue's number, if there is one."""
    try:
        with result.step("issue") as step:
            try:
                number, step.reason = _Tracker(Api(token), name, result.sweep or []).settle()
            except RefusedError as error:
                step.status, step.reason = (
                    Status.SKIPPED,
                    f"{error}; the repository needs issues, and the token `issues: write`",
                )
                return ""
            return str(number or "")
    except CuwheelError as error:
        result.error, result.exit_code = result.error or str(error), max(result.exit_code, error.exit_code)
        return ""


@dataclass
class _Tracker:
    """The issue's body starts with a comment that holds the sweep's name and a hash for each problem."""

    api: Api
    name: str
    entries: Sequence[Swept]

    def settle(self) -> tuple[int | None, str]:
        broken = [entry for entry in self.entries if entry.problems]
        issue = self._find(thorough=any(entry.problems or entry.cured for entry in self.entries))
        told = self._told(issue)
        now = {f"{_short(entry.cell)}.{_short(entry.subject, one.key)}" for entry in broken for one in entry.problems}
        unjudged = {_short(entry.cell) for entry in self.entries if entry.unknown}
        now |= {mark for mark in told if mark.partition(".")[0] in unjudged}  # even if the state was lost
        now = set(sorted(now)[:_MOST_MARKS])
        if issue is None:
            if not now:
                return None, "nothing is broken"
            data = {**self._texts(broken, now), "labels": [LABEL]}
            issue = self.api.call("POST", self._issues, data, done=lambda: self._find(thorough=True))
            return issue["number"], f"opened #{issue['number']}"
        number, is_open = issue["number"], issue["state"] == "open"
        if now == told or (now and not broken):
            return number, f"#{number} is up to date" if now else "nothing is broken"
        if not now:
            body = re.sub(r"(?<=\A<!-- cuwheel-sweep \w{8} )[^>]*", f"{_RECOVERED} --", issue["body"], count=1)
            self._comment(number, "Everything passes again." * is_open)
            self._edit(number, body=body, **({"state": "closed", "state_reason": "completed"} if is_open else {}))
            return number, f"closed #{number}"
        news = [f"{counted(len(now - told), 'problem')} new"] * bool(now - told)
        news += [f"{counted(len(told - now), 'problem')} cured"] * bool(told - now)
        self._comment(
            number, f"{markdown.escaped(_title(broken))}: {', '.join(news)}. The description has the details."
        )
        self._edit(number, **self._texts(broken, now), state="open")
        return number, f"{'updated' if is_open else 'reopened'} #{number}"

    @property
    def _issues(self) -> str:
        return f"/repos/{self.api.repository}/issues"

    def _find(self, thorough: bool) -> Any:
        """By its label, which only triagers can set. Without that, among the open issues of insiders and bots."""
        found = self._ours(self.api.pages(self._issues, labels=LABEL, state="all"))
        if found is None and thorough:
            issues = self.api.pages(self._issues, state="open")
            return self._ours(one for one in issues if one.get("author_association") in _INSIDERS or _by_bot(one))
        return found

    def _ours(self, issues: Iterable[Any]) -> Any:
        start = f"<!-- cuwheel-sweep {_short(self.name)} "
        return next(
            (one for one in issues if "pull_request" not in one and (one["body"] or "").startswith(start)), None
        )

    def _told(self, issue: Any) -> set[str]:
        return set(re.findall(r"\b\w{8}\.\w{8}\b", issue["body"].partition("-->")[0])) if issue else set()

    def _texts(self, broken: Sequence[Swept], marks: set[str]) -> dict[str, str]:
        culprits = sorted({problem.culprit for entry in broken for problem in entry.problems} - {""})
        bounds = markdown.escaped(abbreviated([one.replace("==", "<") for one in culprits], 10))
        head = f"<!-- cuwheel-sweep {_short(self.name)} {' '.join(sorted(marks))} -->"
        foot = [f"Until it is mended, users can install with {bounds}."] * bool(culprits)
        foot += [f"The sweep keeps this issue, and closes it when everything passes again.{_link()}"]
        table = markdown.table(*matrix.findings([replace(entry, cured=(), unknown="") for entry in broken]))
        if len(table) > (room := _LONGEST_BODY - len(head) - len("".join(foot))):
            table = table[:room].rpartition("\n")[0] + "\n\nThe run's summary has the rest."
        return {"title": _title(broken)[:250], "body": "\n\n".join([head, table, *foot])}

    def _edit(self, number: int, **fields: str) -> None:
        self.api.call("PATCH", f"{self._issues}/{number}", fields)

    def _comment(self, number: int, text: str) -> None:
        """An edit notifies nobody."""
        path, mark = f"{self._issues}/{number}/comments", f"<!-- {secrets.token_hex(4)} -->"
        if text:
            data = {"body": f"{text}{_link()}\n\n{mark}"}
            self.api.call("POST", path, data, done=lambda: any(mark in one["body"] for one in self.api.pages(path)))


def _title(broken: Sequence[Swept]) -> str:
    culprits = sorted({problem.culprit.replace("==", " ") for entry in broken for problem in entry.problems} - {""})
    names = abbreviated(sorted({entry.subject.partition(" (")[0] for entry in broken}))
    return " ".join(
        (f"{abbreviated(culprits)} broke {names}" if culprits else f"The sweep found {names} broken").split()
    )


def _by_bot(issue: Any) -> bool:
    return bool((issue.get("user") or {}).get("type") == "Bot")


def _link() -> str:
    return f" See [the run]({address})." if (address := event.run_address()) else ""


def _short(*parts: str) -> str:
    return digest(*parts)[:8]
