"""Speak to the runner, through workflow commands and its files. Whatever came from a user stays text."""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence

from cuwheel.render.phrases import printable
from cuwheel.results import Result, Severity, Status
from cuwheel.results.matrix import NOT_RUN

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_MOST_ANNOTATIONS = 10  # of one kind in a step; GitHub drops the rest
_LARGEST_SUMMARY = 1 << 20


@contextlib.contextmanager
def commands_stopped() -> Iterator[None]:
    """While this holds, the runner obeys nothing that a build or a wheel prints."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def annotate(result: Result) -> None:
    notes = [(Severity.ERROR, "cuwheel", result.error)] if result.error else []
    for wheel in result.wheels:
        notes += [(Severity.ERROR, "the check is incomplete", reason) for reason in wheel.incomplete or ()]
        for finding in wheel.findings:
            message = "\n".join(filter(None, (finding.message, " -> ".join(finding.chain), f"fix: {finding.fix}")))
            notes.append((finding.severity, f"{finding.rule} {finding.binary or ''}".strip(), message))
    for cell in (cell for cell in result.cells or () if cell.status in (Status.FAILED, NOT_RUN)):
        severity = (
            Severity.ERROR if result.exit_code and (cell.required or cell.status == Status.FAILED) else Severity.WARNING
        )
        notes.append((severity, f"{cell.column} ({cell}): {cell.status}", cell.reason))
    causes = {problem.cause: entry.subject for entry in result.sweep or () for problem in entry.problems}
    notes[:0] = [
        (Severity.ERROR if result.exit_code else Severity.WARNING, f"{subject} is broken", why)
        for why, subject in causes.items()
    ]
    if result.exit_code and not any(note[0] == Severity.ERROR for note in notes):
        notes += [
            (Severity.ERROR, f"{step.name} failed", step.reason)
            for step in result.steps
            if step.status == Status.FAILED
        ]
    if not result.exit_code:
        notes += [
            (Severity.NOTE, f"{step.name} was skipped", step.reason)
            for step in result.steps
            if step.status == Status.SKIPPED
        ]
    for severity, command in _COMMANDS.items():
        for _, title, message in [note for note in notes if note[0] == severity][:_MOST_ANNOTATIONS]:
            _annotation(command, title, message)


def notice(title: str, message: str) -> None:
    _annotation("notice", title, message)


def _annotation(command: str, title: str, message: str) -> None:
    print(f"::{command} title={_escaped(title).replace(':', '%3A').replace(',', '%2C')}::{_escaped(message)}")


def _escaped(text: str) -> str:
    return printable(text).replace("%", "%25").replace("\n", "%0A")


def append_summary(text: str) -> None:
    data, ending = text.encode(), "\n\nThis summary is cut short. The JSON report has everything.\n"
    if len(data) > _LARGEST_SUMMARY:
        text = data[: _LARGEST_SUMMARY - len(ending)].rpartition(b"\n")[0].decode() + ending
    _append("GITHUB_STEP_SUMMARY", text)


def set_outputs(outputs: Mapping[str, str]) -> None:
    _append("GITHUB_OUTPUT", _assignments(outputs))


def set_variables(variables: Mapping[str, str]) -> None:
    _append("GITHUB_ENV", _assignments(variables))


def add_to_path(folders: Sequence[str]) -> None:
    """The runner puts each in front, so the last line comes first."""
    _append("GITHUB_PATH", "".join(f"{folder}\n" for folder in reversed(folders) if "\n" not in folder))


def _assignments(values: Mapping[str, str]) -> str:
    delimiter = secrets.token_hex(16)
    return "".join(f"{name}<<{delimiter}\n{value}\n{delimiter}\n" for name, value in values.items())


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with open(path, "a", encoding="utf-8", errors="backslashreplace", newline="\n") as stream:
            stream.write(text)
