"""Compare a real import with what `cuwheel check` predicts for it from its model of the system's library loader.

The model serves in two ways. It names the binary at fault when an import fails, which the loader's own error may not.
And where it turns out wrong, the step `prediction` fails, and warns that `cuwheel check` cannot be relied on for
this wheel. A finding is a reported fault of the wheel, and its rule names the kind of fault.

A `RealImport` records an import in a child process. A `LoadSimulation` is the model's prediction for the same files and
environment variables. It is a list of "attempts", each of which loads one binary in a simulated process. A "failure" is
an attempt that goes wrong, its `fault` is the cause, and it is `required` if the wheel cannot work without that load.
The `Runner` describes this machine's driver and GPUs.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from cuwheel.analysis import as_installed, messages
from cuwheel.catalog import libraries
from cuwheel.host.real_import import RealImport
from cuwheel.loader.attempts import LoadTier
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadSimulation
from cuwheel.results import Finding, Runner, Severity, Status
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.util.text import count_with_noun

# An error with one of these in it comes from the system's loader, and not from Python code.
_LINUX_LOADER_PHRASES = ("undefined symbol", "cannot open shared object", "version `")
_NVRTC_LACKS_BUILTINS = "nvrtcCompileProgram returned 7"  # NVRTC_ERROR_BUILTIN_OPERATION_FAILURE
_WINDOWS_LOADER_PHRASES = (
    "DLL load failed",
    "Could not find module",
    "[WinError 126]",
    "[WinError 127]",
    "[WinError 193]",
)


def judge_import(
    real_import: RealImport,
    runner: Runner,
    *,
    circumstances: str,
    rule: str,
    fix: str,
    extra_variables: Mapping[str, str] | None = None,
) -> StepOutcome:
    """Return an outcome with a finding of `rule` if the import failed, and with the model's wrong predictions.

    `circumstances` opens each message, as in `In a new environment`. `extra_variables` were set for the import.
    """
    package = real_import.package
    variables = {**package.environment.variables, **(extra_variables or {})}
    has_driver = bool(runner.cuda or runner.gpus)
    # `hints` are the user's settings about loading, such as import-first and preload.
    simulation = as_installed.predict(
        package.installation, package.name, package.extras, variables, has_driver, package.options.hints
    )

    mid_sentence = circumstances[0].lower() + circumstances[1:]
    disagreements = [f"{mid_sentence}, {text}" for text in _find_disagreements(real_import, simulation)]
    outcome = StepOutcome(imports_compared=1, disagreements=disagreements)
    if real_import.failure:
        message = f"{circumstances}, {real_import.failure}".strip()
        finding = Finding(rule, Severity.ERROR, None, None, message, fix)
        outcome.findings.append(_with_predicted_cause(finding, real_import, simulation))
    return outcome


def summarise_comparisons(outcomes: Sequence[StepOutcome], *, has_kernels: bool) -> StepOutcome:
    """Run the step `prediction`: say whether the model agreed with all that the earlier steps saw."""
    disagreements: list[str] = []
    for outcome in outcomes:
        disagreements += outcome.disagreements
    if disagreements:
        message = f"For this wheel, check cannot be relied on: {'; '.join(disagreements)}."
        fix = "state what its code does with import-first or preload, or report this to cuwheel"
        finding = Finding("check-disagrees", Severity.WARNING, None, None, message, fix)
        return StepOutcome(f"check's model disagrees: {disagreements[0]}", Status.FAILED, findings=[finding])

    imports_compared = sum(outcome.imports_compared for outcome in outcomes)
    reason = f"check's model agrees with {count_with_noun(imports_compared, 'import')}"
    if has_kernels:
        reason += " and the kernels"
    return StepOutcome(reason)


def is_windows_loader_error(error: str) -> bool:
    """Return whether an error's text comes from Windows' loader."""
    return any(phrase in error for phrase in _WINDOWS_LOADER_PHRASES)


def _is_loader_error(error: str) -> bool:
    return is_windows_loader_error(error) or any(phrase in error for phrase in _LINUX_LOADER_PHRASES)


def _find_disagreements(real_import: RealImport, simulation: LoadSimulation) -> Iterator[str]:
    """Yield each way in which the model was wrong. The model covers only the loader, not errors in Python code."""
    predicted_failures = as_installed.import_failures(simulation)
    if predicted_failures:
        if real_import.succeeded:
            cause = messages.describe_fault(predicted_failures[0].fault)
            yield f"the import was predicted to fail ({cause}), and worked"
        return

    error = real_import.report.values.get("error", "")
    if _is_loader_error(error):
        yield f"the import was predicted to work, and failed: {error}"
    if not real_import.succeeded:
        return

    yield from _compare_later_loads(real_import, simulation)
    yield from _compare_first_calls(real_import, simulation)
    predicted_paths = _predicted_library_paths(simulation)
    for loaded in real_import.libraries_at_import:  # the CUDA libraries that the import really loaded
        library = libraries.identify(loaded.name)
        if library not in predicted_paths or libraries.is_renamed(loaded.name):
            continue
        if loaded.path not in predicted_paths[library]:
            yield f"{min(predicted_paths[library])} was predicted, and {loaded.path} was loaded"


def _compare_later_loads(real_import: RealImport, simulation: LoadSimulation) -> Iterator[str]:
    """Yield each binary that was loaded after the import, and that the model judged wrongly."""
    # An attempt's `target` is the binary to load, and a `member` is a file's path in its wheel. With `at_first_call`,
    # a fault shows only when a function is called, and not at the load.
    loads = [attempt for attempt in simulation.attempts if not attempt.at_first_call]
    failing_members = {attempt.target.member for attempt in loads if attempt.target and attempt.faults}
    for member, error in real_import.not_loaded.items():
        if _is_loader_error(error) and not failing_members:
            yield f"{member} was predicted to load, and failed: {error}"

    mapped_paths = set(real_import.report.values.get("mapped_later", ()))  # all that the process had loaded in the end
    for failure in simulation.failures:
        target = failure.attempt.target
        if not failure.required or failure.attempt.at_first_call or target is None:
            continue
        if os.path.realpath(target.path) in mapped_paths:
            yield f"{target.name} was predicted not to load ({messages.describe_fault(failure.fault)}), and loaded"


def _compare_first_calls(real_import: RealImport, simulation: LoadSimulation) -> Iterator[str]:
    """Yield each library whose test computation needs a part that it opens, and that the model judged wrongly.

    A "part" is another library that it loads at run time. NVRTC, NVIDIA's run-time compiler, has its "builtins" in one.
    The report's `operated` has the outcome of each library's computation, by the library's path.
    """
    # NO_SUBLIBRARY is the fault of an absent part, and its `importer` is the library that opens the part.
    absent_parts = {
        os.path.realpath(failure.fault.importer.file.path): failure.fault.library
        for failure in simulation.failures
        if failure.fault.kind == FaultKind.NO_SUBLIBRARY and failure.fault.importer
    }
    for path, (status, reason) in real_import.report.values.get("operated", {}).items():
        name = os.path.basename(path)
        if "nvrtc" not in name:  # only NVRTC opens its part for every computation
            continue
        if path in absent_parts and status == Status.PASSED:
            yield f"{name} was predicted to lack {absent_parts[path]}, and compiled"
        elif path not in absent_parts and status == Status.FAILED and reason == _NVRTC_LACKS_BUILTINS:
            yield f"{name} was predicted to find its builtins, and failed: {reason}"


def _predicted_library_paths(simulation: LoadSimulation) -> dict[libraries.Library, set[str]]:
    """Return the real paths from which the model expects the import to load each CUDA library.

    A copy that a repair tool has renamed is left out, as it loads beside the original and not in its place.
    """
    paths: dict[libraries.Library, set[str]] = {}
    # The relevant attempts leave out the builds of a library that the package would not pick.
    for attempt in simulation.relevant_attempts:
        if attempt.tier != LoadTier.IMPORTED:  # only what the import itself must load
            continue
        for loaded in attempt.process.loaded.values():
            library = libraries.identify(loaded.file.name)
            if library and not libraries.is_renamed(loaded.file.name):
                paths.setdefault(library, set()).add(os.path.realpath(loaded.file.path))
    return paths


def _with_predicted_cause(finding: Finding, real_import: RealImport, simulation: LoadSimulation) -> Finding:
    """Add the binary, the library and the chain of the model's first fatal failure, as check reports them.

    `fault_chain` names the files down to that library, each loading the next. `member_to_blame` is the wheel's binary
    nearest to the fault, or else its Python file that asked for the library. `simulation.site` is the installed files.
    """
    failure = next((failure for failure in simulation.failures if failure.required), None)
    if failure is None:
        return finding
    message = finding.message
    if is_windows_loader_error(real_import.failure):  # Windows does not name the missing DLL or function
        message += f"\nBy check's model: {messages.describe_fault(failure.fault)}"
    return replace(
        finding,
        binary=messages.member_to_blame(failure, simulation.site),
        library=failure.fault.library or None,
        chain=messages.fault_chain(failure.fault, simulation.site),
        message=message,
    )
