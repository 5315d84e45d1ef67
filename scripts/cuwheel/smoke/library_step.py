"""The step `libraries` of `cuwheel smoke`: report whether each CUDA library that the package loads really works.

Each library was given an operation, a small computation with a known answer. The operations ran in the process that
imported the package, so they used the same copies of the libraries that the package loaded.

A `RealImport` records that process. Its `libraries` are the CUDA libraries that were loaded ("mapped"), and its
`report` has what the process wrote as it ran. A `Step`, which is a name, a status and a reason, records one operation.
A `StepOutcome` holds a step's status, a line for the user, and its findings: the faults of the wheel.

A component is one part of the CUDA toolkit, such as cublas.
"""

from collections.abc import Iterator, Sequence

from cuwheel.catalog import libraries
from cuwheel.host.real_import import RealImport
from cuwheel.results import Finding, Severity, Status, Step
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.util.text import list_first_few


def judge_libraries(real_import: RealImport) -> StepOutcome:
    """Run the step. It counts as skipped unless some operation passed."""
    operations = list_operations(real_import)
    if not operations:
        return StepOutcome.skipped("it loads no CUDA library")
    outcome = StepOutcome(_summarise(operations), findings=list(operation_findings(operations)), operations=operations)
    if not any(operation.status == Status.PASSED for operation in operations):
        outcome.status = Status.SKIPPED
    return outcome


def list_operations(real_import: RealImport) -> list[Step]:
    """Return how each mapped library's operation went, under the library's file name.

    An untried library is left out if another library of the same NVIDIA package was tried, as with cuDNN's parts.
    """
    reported = real_import.report.values
    results_by_path = dict(reported.get("operated", {}))  # the finished operations: (status, reason)
    why_untried = "no operation is known for it"
    crashed_in = reported.get("operating")  # the library whose operation began and never finished
    if crashed_in:
        results_by_path[crashed_in] = (Status.FAILED, real_import.report.describe_exit())
        why_untried = "an earlier one crashed"

    components = {}  # the part of CUDA, such as cuDNN, that each loaded library belongs to
    for loaded in real_import.libraries:
        library = libraries.identify(loaded.name)
        if library:
            components[loaded] = library.component
    tried_components = {component for loaded, component in components.items() if loaded.path in results_by_path}

    operations = []
    for loaded, component in components.items():
        if loaded.path in results_by_path:
            status, reason = results_by_path[loaded.path]
            operations.append(Step(loaded.name, Status(status), reason))
        elif component not in tried_components:
            operations.append(Step(loaded.name, Status.SKIPPED, why_untried))
    return operations


def operation_findings(operations: Sequence[Step]) -> Iterator[Finding]:
    """Yield a finding for each operation that failed."""
    for operation in operations:
        if operation.status == Status.FAILED:
            message = f"A small operation in {operation.name} fails: {operation.reason}"
            fix = "see whether this release of the library supports the GPU and the driver"
            yield Finding("library-failed", Severity.ERROR, None, operation.name, message, fix)


def _summarise(operations: Sequence[Step]) -> str:
    """Return a line that groups the libraries which did not fail by how they ended, after a count if only some ran."""
    names_by_ending: dict[str, list[str]] = {}
    for operation in operations:
        if operation.status == Status.PASSED:
            ending = operation.reason or "the right answer"
        elif operation.status == Status.SKIPPED:
            ending = f"skipped, as {operation.reason}"
        else:
            continue
        names_by_ending.setdefault(ending, []).append(operation.name)
    parts = [f"{list_first_few(names)}: {ending}" for ending, names in names_by_ending.items()]
    ran = [operation for operation in operations if operation.status != Status.SKIPPED]
    if 0 < len(ran) < len(operations):
        parts.insert(0, f"only {len(ran)} of {len(operations)} ran")
    return "; ".join(parts)
