"""What the last sweep found, and what has changed since."""

import datetime
import json
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel.errors import InputError, MachineError
from cuwheel.results import Result, Severity, WheelResult
from cuwheel.results.matrix import Problem, Swept
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.util.redaction import redact
from cuwheel.util.text import abbreviated, counted, read_text

SCHEMA = 1
_UNSOLVABLE = "No solution found"  # uv's words. That is the wheel's fault, where any other failure is the network's.
Explain = Callable[[Swept, Swept, list[Problem]], list[Problem]]


def read(path: Path) -> list[Swept]:
    """A sweep's JSON report is a state too. No file is no history."""
    if not path.exists():
        return []
    try:
        data = json.loads(read_text(path))
        if data["schema"] != SCHEMA:
            raise InputError(f"{path} has schema {data['schema']!r:.20}; a later cuwheel wrote it")
        return serialize.load(list[Swept], data["sweep"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not a sweep's state; name another file, or remove it to start anew") from None


def write(path: Path, entries: Sequence[Swept]) -> None:
    with atomic_write(path) as stream:
        stream.write(redact(json.dumps({"schema": SCHEMA, "sweep": serialize.dump(entries)}, indent=1)).encode())


def problems(result: Result, fail_on: str) -> tuple[Problem, ...]:
    found = {
        problem.key: problem
        for problem in _problems(result, Severity.WARNING if fail_on == Severity.WARNING else "error")
    }
    return tuple(found.values())


def _problems(result: Result, level: str) -> Iterator[Problem]:
    for finding in (finding for wheel in result.wheels for finding in wheel.findings):
        if WheelResult("", findings=[finding]).fails(level):
            key = " ".join(filter(None, (finding.rule, finding.binary, finding.library)))
            yield Problem(key, "\n".join(filter(None, (finding.message, " -> ".join(finding.chain)))))
    yield from (Problem("not-installable", reason) for reason in _stoppers(result) if _UNSOLVABLE in reason)


def doubt(result: Result) -> str:
    """Why this result says nothing of the wheel: the network failed, or the runner."""
    reasons = _stoppers(result) if result.exit_code == MachineError.exit_code else []
    return next((reason for reason in reasons if _UNSOLVABLE not in reason), "")


def _stoppers(result: Result) -> list[str]:
    return [*filter(None, [result.error]), *(reason for wheel in result.wheels for reason in wheel.incomplete or ())]


def machine(result: Result) -> dict[str, str]:
    facts = {
        "CUDA toolkit": result.toolkit and result.toolkit.version,
        "driver": result.runner and result.runner.driver,
    }
    return {name: value for name, value in facts.items() if value}


def compared(now: Swept, before: Swept | None, explain: Explain | None = None) -> Swept:
    """A problem keeps its day and its cause for as long as it lasts. `explain` may find a new one's cause by trial."""
    if now.unknown:
        return replace(before or replace(now, problems=(), dependencies={}), cured=(), unknown=now.unknown)
    known = {problem.key: problem for problem in before.problems} if before else {}
    today, cause = datetime.datetime.now(datetime.timezone.utc).date().isoformat(), _cause(now, before)
    new = [replace(problem, since=today, cause=cause) for problem in now.problems if problem.key not in known]
    if new and before and explain:
        new = explain(now, before, new)
    lasting = [replace(known.pop(one.key), message=one.message) for one in now.problems if one.key in known]
    return replace(now, problems=(*new, *lasting), cured=tuple(known.values()))


def _cause(now: Swept, before: Swept | None) -> str:
    if before is None or not before.wheel:
        return "There is no earlier sweep to compare with."
    changed = changes(before.machine | before.dependencies, now.machine | now.dependencies)
    if before.wheel != now.wheel:
        changed.insert(0, f"the wheel, from {before.wheel}")
    return f"Changed since the last sweep: {abbreviated(changed, 12)}." if changed else "No version has changed."


def changes(before: dict[str, str], now: dict[str, str]) -> list[str]:
    if not now:
        return []
    return [
        f"{name} {before.get(name, 'absent')} to {now.get(name, 'absent')}"
        for name in sorted({*before, *now})
        if before.get(name) != now.get(name)
    ]


def summary(entries: Sequence[Swept]) -> str:
    counts = {
        "broken": sum(bool(entry.problems) for entry in entries),
        "recovered": sum(bool(entry.cured and not entry.problems) for entry in entries),
        "not judged": sum(bool(entry.unknown) for entry in entries),
    }
    culprits = sorted({problem.culprit for entry in entries for problem in entry.problems} - {""})
    words = ", ".join(f"{number} {what}" for what, number in counts.items() if number) or "none broken"
    return f"{counted(len(entries), 'wheel')}: {words}" + f"; the cause is {abbreviated(culprits)}" * bool(culprits)
