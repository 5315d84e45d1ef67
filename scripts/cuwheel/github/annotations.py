"""Choose which parts of a result to show as annotations on the page of a GitHub run.

A finding is a fault or risk in a wheel. A sweep is the scheduled check of wheels against their newest dependencies. A
cell is one build or test in a matrix of systems, CUDA versions and Pythons. A cell's `column` names its job or GPU
runner. A sweep's `subject` names a wheel by its package and platform.
"""

from collections.abc import Iterator
from typing import NamedTuple

from cuwheel.github import runner
from cuwheel.render.grouping import group_by_cause
from cuwheel.results import Result, Severity, Status
from cuwheel.results.matrix import CellStatus

_LEVELS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_MAX_PER_LEVEL = 10  # in one step; GitHub drops the rest


class _Annotation(NamedTuple):
    severity: Severity
    title: str
    message: str


def annotate(result: Result) -> None:
    """Write the result's annotations, the most informative of each level first."""
    annotations = list(_for_sweep(result))
    if result.error:
        annotations.append(_Annotation(Severity.ERROR, "cuwheel", result.error))
    annotations += _for_wheels(result)
    annotations += _for_cells(result)
    warnings_title = "the matrix" if result.cells else "cuwheel"
    annotations += [_Annotation(Severity.WARNING, warnings_title, warning) for warning in result.warnings or ()]
    has_error = any(annotation.severity == Severity.ERROR for annotation in annotations)
    for step in result.steps:
        if result.failed and not has_error and step.status == Status.FAILED:
            annotations.append(_Annotation(Severity.ERROR, f"{step.name} failed", step.reason))
        if not result.failed and step.status == Status.SKIPPED:
            annotations.append(_Annotation(Severity.NOTE, f"{step.name} was skipped", step.reason))
    for severity, level in _LEVELS.items():
        of_this_level = [annotation for annotation in annotations if annotation.severity == severity]
        for annotation in of_this_level[:_MAX_PER_LEVEL]:
            runner.write_annotation(level, annotation.title, annotation.message)


def _for_sweep(result: Result) -> Iterator[_Annotation]:
    """Yield an annotation for each cause that broke a wheel."""
    wheel_by_cause = {problem.cause: entry.subject for entry in result.sweep or () for problem in entry.problems}
    severity = Severity.ERROR if result.failed else Severity.WARNING
    for cause, wheel in wheel_by_cause.items():
        yield _Annotation(severity, f"{wheel} is broken", cause)


def _for_wheels(result: Result) -> Iterator[_Annotation]:
    """Yield an annotation for each cause of findings, and for each reason why a check is incomplete."""
    for wheel in result.wheels:
        for reason in wheel.incomplete or ():
            yield _Annotation(Severity.ERROR, "the check is incomplete", reason)
        for group in group_by_cause(wheel.findings):
            title = f"{group.rule} {group.subject}".strip()
            lines = [*group.describe(), *(f"fix: {fix}" for fix in group.fixes)]
            yield _Annotation(group.severity, title, "\n".join(lines))


def _for_cells(result: Result) -> Iterator[_Annotation]:
    """Yield an annotation for each cell of a matrix that failed or did not run."""
    for cell in result.cells or ():
        if cell.status not in (CellStatus.FAILED, CellStatus.NOT_RUN):
            continue
        severity = Severity.WARNING
        # A cell that did not run is an error only if the matrix marks it as `required`.
        if result.failed and (cell.required or cell.status == CellStatus.FAILED):
            severity = Severity.ERROR
        yield _Annotation(severity, f"{cell.column} ({cell}): {cell.status}", cell.reason)
