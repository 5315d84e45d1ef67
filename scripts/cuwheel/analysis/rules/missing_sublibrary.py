"""The rule `missing-sublibrary`: one of NVIDIA's libraries loads, and cannot find a part that it opens at run time.

That library is the "opener", and the part is its "sublibrary", such as NVRTC's builtins or an engine of cuDNN.

Loading is simulated on a `SitePackagesModel`, a model of the installed binaries. The automatic fixes are edits for
`cuwheel patch`.

The "baseline" is the simulation with the newest dependencies. A `LoadFailure` is a load that fails in the simulation,
and its `fault` is the cause. A `File` is an installed binary, and a `LoadedBinary` is a `File` in the simulated
process, whose `parent` is the binary that linked it. A `Preload` makes the package load a library by its full path when
it is imported.
"""

import fnmatch
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis import auto_fixes
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog import libraries
from cuwheel.loader.records import FaultKind, LoadedBinary
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AutoFix, Preload


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a sublibrary that is not found. It is an error even if loading the opener is optional."""
    fault = failure.fault
    if fault.kind != FaultKind.NO_SUBLIBRARY:
        return
    opener = fault.importer
    assert opener is not None
    site = context.baseline.site
    sublibrary = next(iter(site.files_named(fault.library)), None)

    message = f"{opener.file.name} loads, and {describe_failure(failure)} when it opens that at run time."
    edits: list[AutoFix]
    if sublibrary is None:
        edits = []
        fix = f"ship {fault.library} with it, under that name, or depend on NVIDIA's package instead of copying it"
    elif sublibrary.binary.format == BinaryFormat.PE:
        message += " It searches PATH, and neither its own folder nor those of add_dll_directory."
        name_pattern = _pattern_for_its_kind(sublibrary, opener.file)
        edits = [auto_fixes.reach_dll(sublibrary, site, load=True, name_pattern=name_pattern)]
        fix = PATCH_ADVICE
    elif rpath_edits := _extend_rpath(opener, fault.library, sublibrary, site):
        edits = rpath_edits
        fix = PATCH_ADVICE
    else:
        edits = [Preload((sublibrary.member,))]
        fix = f"{PATCH_ADVICE} --preloader"
    yield RULE.report_failure(failure, site, message, fix, severity=Severity.ERROR, auto_fixes=edits)


def _pattern_for_its_kind(sublibrary: File, opener: File) -> str:
    """Return a pattern for a sublibrary and its siblings, such as all of cuDNN's engines, or "" if none is known.

    A pattern is needed because the names and the number of these DLLs change between releases.
    """
    library = libraries.identify(sublibrary.name)
    if library is None or opener.folder != sublibrary.folder:
        return ""
    # A component is the part of CUDA that a library belongs to, such as cuDNN.
    for kind in library.component.opens:  # patterns for the names of its sublibraries
        if fnmatch.fnmatchcase(library.name, kind):
            return f"{kind.removesuffix('*')}*.dll"
    return ""


def _extend_rpath(opener: LoadedBinary, name: str, sublibrary: File, site: SitePackagesModel) -> list[AutoFix]:
    """Return the RPATH edit that leads the opener to its sublibrary, or no edit if the opener would ignore it."""
    if not _uses_rpath_of_wheel(opener, site):
        return []
    # `link=False`: only extend the search path, and do not add the sublibrary to DT_NEEDED.
    return [replace(edit, link=False) for edit in auto_fixes.reach_through_rpath(opener, name, sublibrary, site)]


def _uses_rpath_of_wheel(opener: LoadedBinary, site: SitePackagesModel) -> bool:
    """Return whether a binary is the wheel's own, or inherits the DT_RPATH of one that is."""
    if site.is_own(opener.file):
        return True
    if opener.file.binary.runpath is not None:
        return False
    ancestor = opener.parent  # DT_RPATH passes down through DT_NEEDED, and not through dlopen
    while ancestor and not site.is_own(ancestor.file):
        ancestor = ancestor.parent
    return ancestor is not None


RULE = Rule(
    name="missing-sublibrary",
    summary="One of NVIDIA's libraries cannot find another that it opens at run time.",
    explanation="""
        The import works, and the first call into one of NVIDIA's libraries fails. That library opens another by name at
        run time, and cannot find it: NVRTC opens its builtins, and cuDNN opens its engines and cuBLASLt. This often
        happens after auditwheel has renamed the copies, although on Linux NVRTC accepts builtins of any name that are
        global or were linked together with it. On Windows the second DLL is found only if it is loaded already or is on
        `PATH`, even when both are in one folder.
    """,
    severity="An error.",
    fix="""
        Depend on NVIDIA's package instead of copying from it. `cuwheel patch` adds a search path where that helps, and
        `--preloader` covers the other cases. On Windows `patch` loads the DLLs at the import.
    """,
    check_failure=check_failure,
)
