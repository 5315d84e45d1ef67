"""The rule `missing-symbol`: every library loads, and an imported symbol or symbol version is in none of them.

Loading is simulated, and the "baseline" is the simulation with the newest dependencies. A fault's "importer" is the
binary that needs the symbol, and its "provider" is the library that should define it.

A `LoadFailure` is a load that fails in the simulation, and its `fault` is the cause. The `site` holds the installed
binaries, and its "own" binaries are the wheel's.

A binary is "optional" if the package can be imported and used without it.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import describe_failure, owning_package_label
from cuwheel.analysis.other_copies import find_displaced_copy
from cuwheel.analysis.rule import Rule
from cuwheel.analysis.rules.undeclared_dependency import is_for_optional_framework
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding

# A library lacks a symbol, lacks a symbol version, or has no symbol versions at all.
_SYMBOL_FAULTS = (FaultKind.NO_SYMBOL, FaultKind.NO_VERSION, FaultKind.UNVERSIONED)


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a symbol that cannot be bound. If the wrong copy was loaded first, leave that to `shadowable-library`.

    Nothing is reported for an optional binary that fails only because a framework, such as torch, is not installed.
    """
    fault = failure.fault
    if fault.kind not in _SYMBOL_FAULTS or is_for_optional_framework(context, failure):
        return
    if find_displaced_copy(context.baseline, fault.importer, fault.library, fault.provider):
        return

    site = context.baseline.site
    if fault.provider is None:
        cause = "No loaded library defines it."
    elif site.is_own(fault.provider.file):
        cause = f"{fault.provider.file.name} in the wheel lacks it."
    else:
        cause = f"{fault.provider.file.name} in {owning_package_label(fault.provider.file, site)} lacks it."

    if any(map(_depends_on_cxx_abi, fault.symbols)):
        fix = "build with the _GLIBCXX_USE_CXX11_ABI value and the version of the library that users get"
    else:
        fix = "link the library that defines it, or require the version that the wheel was built against"
    yield RULE.report_failure(failure, site, f"{describe_failure(failure)}. {cause}", fix)


def _depends_on_cxx_abi(symbol: str) -> bool:
    """Return whether a mangled name is of libstdc++'s new ABI, or takes a `std::string` of its old one."""
    return "cxx11" in symbol or "RKSs" in symbol  # RKSs is the mangled `const std::string&`


RULE = Rule(
    name="missing-symbol",
    summary="A library loads and lacks an imported symbol.",
    explanation="""
        The import fails with "undefined symbol" or a missing symbol version. Every library is found, but none defines
        the symbol. This often means that an extension was built for another version or C++ ABI of the package that it
        extends. On Windows, the DLL does not export an imported name or ordinal. Wine tolerates that until the call,
        and Windows does not.
    """,
    severity="An error, or a warning in an [optional binary](#optional-binaries).",
    fix="""
        Link the library that defines the symbol, or require the version that you built against. If the symbol contains
        `cxx11` or `RKSs`, build with the same `_GLIBCXX_USE_CXX11_ABI` value as that library.
    """,
    check_failure=check_failure,
)
