"""The rule `unbounded-torch`: the requirement on torch allows releases that an extension of torch cannot load with.

An extension that uses torch's C++ interface loads only with the minor release that it was built against, and with
others by luck. One on the stable ABI needs only a lower bound.

The "baseline" is a simulated import with the newest dependencies. A `Require` is the edit with which `cuwheel patch`
changes a bound.

A "floor" is a lower bound, and a "ceiling" an upper one. A "minor" is a series of releases, such as 2.9.
`TorchExtension` tells which symbols the wheel takes from torch. "The table" is cuwheel's list of the release that
brought each stable function.
"""

from collections.abc import Iterator

from packaging.specifiers import SpecifierSet

from cuwheel.analysis import declared_versions
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.analysis.torch_range import TorchExtension
from cuwheel.catalog import torch
from cuwheel.catalog.versions import version_tuple
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import Require

_MINORS_TO_TRY = range(30)  # 2.0 to 2.29, to count how many minors a requirement allows
_OR_STABLE_ABI = "or move to torch's stable ABI"


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each binary that uses the C++ interface with no ceiling, or a stable function that is too new."""
    allowed = declared_versions.find_allowed(context.environment, torch.PACKAGE)
    if allowed is None:
        return
    extension = TorchExtension(context)
    if not extension.symbols:
        return
    # `is_stable` says that the wheel uses only the stable ABI.
    if extension.is_stable:
        yield from _check_floor(context, extension, allowed)
    elif sum(_allows(allowed, f"2.{minor}") for minor in _MINORS_TO_TRY) > 1:
        yield from _check_ceiling(context, extension, allowed)


def _check_ceiling(context: EnvironmentContext, extension: TorchExtension, allowed: SpecifierSet) -> Iterator[Finding]:
    installed = context.environment.releases.get(torch.PACKAGE)
    if installed is None:
        return
    working = None  # the newest minor that has every symbol, if one is known
    is_broken = False
    if extension.can_be_judged:  # False if the installed torch lacks a library that the wheel links
        working = extension.find_newest_working(may_download=False)
        is_broken = working is None
    # `seeks_working_torch` allows downloading older releases. A scenario is that search's entry in the report.
    if is_broken and context.wheel_context.seeks_working_torch:
        with context.scenario("older releases of torch, as the newest fails"):
            working = extension.find_newest_working(may_download=True)

    ceiling = _next_minor(working or f"{installed.version.major}.{installed.version.minor}")
    # The requirement already shuts out the next two minors, so it has a ceiling.
    if not is_broken and not _allows(allowed, ceiling) and not _allows(allowed, _next_minor(ceiling)):
        return
    message = "It uses torch's C++ interface, which changes with each minor release, and allows later ones."
    fix = f"require the minor release that it was built against, as torch==X.Y.*, {_OR_STABLE_ABI}"
    caps = []
    if working:
        automatic_fix = f"{PATCH_ADVICE} adds <{ceiling}"
        fix = f"require torch=={working}.* if it was built against that ({automatic_fix}), {_OR_STABLE_ABI}"
        caps.append(Require(torch.PACKAGE, below=ceiling))
    if is_broken:
        message += f" {installed} already lacks symbols that it imports."
    else:
        message += " With the next, it is likely to fail with an undefined symbol."
    for file, symbols in extension.symbols_by_file.items():
        if any(map(torch.is_cxx_symbol, symbols)):
            # If it is broken already, `missing-symbol` says how gravely.
            yield RULE.make_finding(
                Severity.WARNING, message, fix, binary=file.member, library=torch.PACKAGE, auto_fixes=caps
            )


def _check_floor(context: EnvironmentContext, extension: TorchExtension, allowed: SpecifierSet) -> Iterator[Finding]:
    """Judge the floor by the table, unless the rule `loose-bound` may download older releases and try them."""
    floor = extension.floor_from_table
    if not floor or context.wheel_context.tries_older_torch:
        return
    major, minor = version_tuple(floor)
    if not any(_allows(allowed, f"{major}.{older}") for older in range(minor)):
        return
    importance = BinaryImportance(context.baseline)
    for file, symbols in extension.symbols_by_file.items():
        too_new = sorted(symbol for symbol in symbols if torch.first_release_with(symbol) == floor)
        if too_new:
            yield RULE.make_finding(
                importance.severity(file),
                f"Before torch {floor}, which the requirements allow, it does not load: undefined symbol {too_new[0]}.",
                fix=f"require torch>={floor} ({PATCH_ADVICE} does)",
                binary=file.member,
                library=torch.PACKAGE,
                auto_fixes=[Require(torch.PACKAGE, lowest=floor)],
            )


def _allows(allowed: SpecifierSet, minor: str) -> bool:
    """Return whether any of a minor's first three releases is allowed. torch seldom makes more."""
    return any(allowed.contains(f"{minor}.{patch}") for patch in range(3))


def _next_minor(minor: str) -> str:
    major_number, minor_number = version_tuple(minor)
    return f"{major_number}.{minor_number + 1}"


RULE = Rule(
    name="unbounded-torch",
    summary="The requirement on torch allows releases that the extension cannot load with.",
    explanation="""
        The import is likely to fail with "undefined symbol" as soon as the next torch is released. A binary uses
        torch's C++ interface, which changes with each minor release, and the requirements allow later ones.
        [The report](torch.md#the-releases-that-a-wheel-loads-with) gives the releases that work.
    """,
    severity="""
        A warning. For an extension on torch's stable ABI, it is an error to allow an old release that lacks one of its
        functions. If `check` tries the older releases, it reports that as `loose-bound`.
    """,
    fix="""
        Require the minor release of the build, as in `torch==2.11.*`. `cuwheel patch` adds an upper bound after the
        newest release that has the symbols.
    """,
    check_environment=check_environment,
)
