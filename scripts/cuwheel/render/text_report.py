"""The report for a terminal."""

import os
import sys
from collections.abc import Iterable, Iterator
from typing import TextIO

from cuwheel.render import matrix, phrases
from cuwheel.results import Finding, Result, Status, Step, WheelResult

_STYLES = {
    "error": "bold red",
    "warning": "bold yellow",
    "note": "bold cyan",
    "passed": "green",
    "failed": "red",
    "skipped": "yellow",
}
Line = list[tuple[str, str]]  # pieces of text, each with its style
_STEP_WIDTH = len("prediction")  # the longest name of a step of `ship`
_DETAILS = ("wrapped", "edits", "mapped")  # the sections that a brief report leaves out


def write(result: Result, tree: bool, brief: bool = False) -> None:
    _write(_lines(result, tree, brief), sys.stdout)


def write_step(step: Step, stream: TextIO) -> None:
    """Write the line of a step that has just ended."""
    _write([_step(step, _STEP_WIDTH, step.reason)], stream)
    stream.flush()


def _write(lines: Iterable[Line], stream: TextIO) -> None:
    if not stream.isatty() and not os.environ.get("FORCE_COLOR"):  # importing rich takes longer than some commands
        stream.writelines(f"{''.join(phrases.printable(text) for text, _ in line)}\n" for line in lines)
        return
    from rich.console import Console
    from rich.text import Text

    console = Console(file=stream, soft_wrap=True, highlight=False)
    for line in lines:
        console.print(Text.assemble(*((phrases.printable(text), style) for text, style in line)))


def _plain(text: str = "") -> Line:
    return [(text, "")]


def _lines(result: Result, tree: bool, brief: bool) -> Iterator[Line]:
    """Steps that were printed as they ended are continued at the top. Otherwise all come after the wheels."""
    is_continued = any(step.shown for step in result.steps)
    if is_continued:
        yield from _steps(result, _STEP_WIDTH)
        yield from [_plain()] if result.wheels else []
    if result.system:
        yield from (_plain(f"{name}: {text}") for name, text in phrases.system(result.system))
        yield _plain()
    for wheel in result.wheels:
        yield from _wheel(wheel, tree, brief)
    if result.cells:
        yield from _columns(*matrix.grid(result.cells))
        yield from (
            _plain(f"{status}: {on} ({cell}): {why}") for cell, on, status, why in matrix.reasons(result.cells)[1]
        )
    for where, status, what, cause in matrix.findings(result.sweep or ())[1]:
        yield [(f"{status}: {', '.join(where.splitlines())}", "bold")]
        yield from (_plain(f"  {line}") for line in (what.partition("\n")[0], cause) if line)
    if not is_continued:
        yield from _steps(result, max((len(step.name) for step in result.steps), default=0))
    yield from (_plain(phrases.kept(path)) for path in result.kept or ())
    if result.toolkit and not result.wheels and not result.exit_code:
        yield _plain(result.toolkit.root)
    for release in result.available or ():
        yield [
            (f"{release.version:8}", "bold"),
            (f" {', '.join(release.sources):20} {' '.join(release.installed)}".rstrip(), ""),
        ]
    yield from map(_plain, [*(result.removed or ()), *filter(None, [result.lock])])
    yield from (_plain(wheel.path) for wheel in result.wheels if wheel.edits is not None)


def _steps(result: Result, width: int) -> Iterator[Line]:
    """Yield a line for each step that ran and is not printed yet, and one for each reason for which some did not."""
    skipped: dict[str, list[str]] = {}
    for step in result.steps:
        if step.status == Status.SKIPPED:
            skipped.setdefault(step.reason, []).append(step.name)
        elif not step.shown:
            is_the_error = step.reason == (result.error or "").partition("\n")[0]  # which is printed below
            yield _step(step, width, "" if is_the_error else step.reason)
    for reason, names in skipped.items():
        listed = ", ".join(dict.fromkeys(names))
        yield [(f"{listed:{width}}  ", "bold"), (Status.SKIPPED, _STYLES[Status.SKIPPED]), (f": {reason}", "")]


def _step(step: Step, width: int, reason: str) -> Line:
    return [
        (f"{step.name:{width}}  ", "bold"),
        (f"{step.status:7}", _STYLES[step.status]),
        (f" {step.seconds:6.1f} s  {reason}".rstrip(), ""),
    ]


def _columns(headings: list[str], rows: list[list[str]]) -> Iterator[Line]:
    widths = [max(map(len, column)) for column in zip(headings, *rows, strict=True)]
    for row in (headings, *rows):
        text = "  ".join(word.ljust(width) for word, width in zip(row, widths, strict=True)).rstrip()
        yield [(text, "bold" if row is headings else "")]
    yield _plain()


def _wheel(wheel: WheelResult, tree: bool, brief: bool) -> Iterator[Line]:
    yield [(wheel.path.replace("\\", "/").rpartition("/")[2], "bold")]
    sections = {
        "loads": list(phrases.tree_lines(wheel.tree or ())) if tree else [],
        "needs": [f"{name}: {text}" for name, text in phrases.needs(wheel)],
        "wrapped": list(phrases.wrapping(wheel)),
        "edits": [f"{edit.file}: {edit.change} ({edit.reason})" for edit in wheel.edits or ()],
        "mapped": [f"{one.path} ({phrases.origin(one)})" for one in wheel.libraries or ()],
        "not tried": [f"{step.name}: {step.reason}" for step in wheel.scenarios or () if step.status == "skipped"],
        "silenced": [f"{one.rule} {one.binary or ''}: {one.silenced}" for one in wheel.silenced],
    }
    for title, lines in sections.items():
        if lines and not (brief and title in _DETAILS):
            yield [(f"  {title}", "dim")]
            yield from (_plain(f"    {line}") for line in lines)
    yield _plain()
    for finding in wheel.findings:
        yield from _finding(finding)


def _finding(finding: Finding) -> Iterator[Line]:
    yield [
        (f"{finding.severity}[{finding.rule}]", _STYLES[finding.severity]),
        (f" {finding.binary or ''}".rstrip(), "bold"),
    ]
    yield from (_plain(f"  {line}") for line in finding.message.splitlines())
    if len(finding.chain) > 1:
        yield [(f"  {' -> '.join(finding.chain)}", "dim")]
    yield _plain(f"  fix: {finding.fix}")
    yield _plain()
