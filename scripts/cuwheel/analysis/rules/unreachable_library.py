"""The rule `unreachable-library`: a needed library is installed, but nothing leads the loader to it.

The "baseline" is a simulated import with the newest dependencies, and its `site` holds the installed binaries. A
fault's "importer" is the binary that needs the library. The automatic fixes are edits for `cuwheel patch`.

A `LoadFailure` is a load that fails in the simulation, and its `fault` is the cause. A `member` is a file's path in its
wheel. A binary's `chain` is the binaries that led to it, so the first is the one that started the load.

A binary is "optional" if the package can be imported and used without it.
"""

from collections.abc import Iterator

from cuwheel.analysis import auto_fixes
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.other_copies import find_copy_of_other_major, find_unreached_copy
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import BinaryFormat
from cuwheel.loader.records import Fault
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding
from cuwheel.results.fixes import AutoFix


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a library that is not found although a file of its name is installed."""
    site = context.baseline.site
    fault = failure.fault
    copy = find_unreached_copy(failure, site)
    if copy is None or find_copy_of_other_major(fault, site):
        return

    holder = "the wheel" if site.is_own(copy) else copy.package
    message = f"{describe_failure(failure)}. It is in {holder}, at {copy.member}, but nothing leads the loader there."
    edits: tuple[AutoFix, ...]
    if copy.binary.format == BinaryFormat.PE and not _is_in_program(fault):
        # Windows' legacy search ignores added folders, so in that case the DLL itself must be loaded beforehand.
        edits = (auto_fixes.reach_dll(copy, site, load=fault.legacy_search),)
        if fault.legacy_search:
            message += " This search ignores add_dll_directory."
    else:
        edits = auto_fixes.reach_through_rpath(fault.importer, fault.library, copy, site)

    fix = PATCH_ADVICE
    if not edits:
        fix = f"load {copy.member} by its full path first"
        if copy.binary.format == BinaryFormat.PE:
            fix += ", or add its folder to the DLL search"
    yield RULE.report_failure(failure, site, message, fix, auto_fixes=edits)


def _is_in_program(fault: Fault) -> bool:
    """Return whether a fault is in a program's own process, where no Python code can change the search."""
    return fault.importer is not None and fault.importer.chain[0].file.binary.executable


RULE = Rule(
    name="unreachable-library",
    summary="A needed library is installed, but nothing leads the loader to it.",
    explanation="""
        The import fails with "cannot open shared object file" or "DLL load failed", although the library is installed.
        It lies in a folder that the loader does not search. On Linux the usual causes are a wrong number of `..` in the
        search path, and CUDA 13's move from `nvidia/<name>/lib` to `nvidia/cu13/lib`. On Windows, an import ignores
        `PATH`, and a [delay import](check.md#windows) ignores `os.add_dll_directory`.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries). A delay import between two DLLs in one
        folder is a warning if no Python code opens them.
    """,
    fix="""
        `cuwheel patch` adds the folder to the binary's `DT_RPATH`, or on Windows adds
        [a module that finds the DLL](patch.md#windows).
    """,
    check_failure=check_failure,
)
