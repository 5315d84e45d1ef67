"""The rule `unversioned-name`: a library is opened as `libfoo.so`, and users have only `libfoo.so.N`.

The name without a version is a symlink that only a toolkit or a development package has. So the load fails or takes the
library of whatever CUDA the machine has. A library that is loaded already does not answer to that name either.

The "baseline" is a simulated import with the newest dependencies, and a `LoadFailure` is a load that fails in it. A
`WheelListing` has a wheel's file names. A wheel's `script` is an outline of its Python code, made of "steps". A
`member` is a file's path in the wheel. A binary's `bare_mentions` are the names among its strings that end in `.so`,
and to which it adds no version anywhere.

A load's `timing` says whether the package's import makes it. `Timing.MAYBE` marks one that may be skipped, or whose
failure is caught. A `SEARCH` step opens a library by its bare name, and its `names` are the ones that it tries.

A "plain install" has only the extras that the user named. `libraries.identify` recognises NVIDIA's libraries by name.
"""

import posixpath
import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.messages import describe_failure
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries
from cuwheel.importscan.references import Reference, Timing
from cuwheel.importscan.script import StepKind
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding, Severity
from cuwheel.wheel.facts import WheelFacts

_UNVERSIONED = re.compile(r"lib[\w+-]+\.so")


def explains(context: EnvironmentContext, failure: LoadFailure) -> bool:
    """Return whether a load fails because it asks for a library by its name without the version."""
    name = failure.fault.library
    if failure.fault.kind != FaultKind.NOT_FOUND or not _is_absent_symlink(context, name):
        return False
    return bool(_find_versioned_name(context, name) or libraries.identify(name))


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a load that the simulation sees fail."""
    if explains(context, failure):
        name = failure.fault.library
        message = f"Without a development package, {describe_failure(failure)}. With one, it takes that copy."
        fix = _advise(context, name, is_linked=failure.fault.importer is not None)
        yield RULE.report_failure(failure, context.baseline.site, message, fix)


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the names that Python code opens later, and those that a binary which calls dlopen holds."""
    wheel = context.wheel_context.wheel
    # `unversioned_loads` are the calls that spell the name out, such as `CDLL("libfoo.so")`.
    for load in (*wheel.unversioned_loads, *_find_loads_in_script(wheel)):
        if not _is_absent_symlink(context, load.name):
            continue
        is_installed = bool(_find_versioned_name(context, load.name))
        if load.timing == Timing.PACKAGE_IMPORT:
            yield _report(context, load.member, load.name, Severity.ERROR)
        elif is_installed or (libraries.identify(load.name) and load.timing != Timing.MAYBE):
            yield _report(context, load.member, load.name, Severity.WARNING)

    for member, binary in wheel.binaries.items():
        if libraries.identify_binary(binary.soname, binary.version_definitions):  # NVIDIA's own know their names
            continue
        for name in binary.bare_mentions:
            is_nvidias = libraries.identify(name) or libraries.driver_library_of(name)
            if not is_nvidias or not _is_absent_symlink(context, name):
                continue
            is_installed = bool(_find_versioned_name(context, name))
            yield _report(context, member, name, Severity.WARNING if is_installed else Severity.NOTE)


def _find_loads_in_script(wheel: WheelFacts) -> Iterator[Reference]:
    """Yield the loads whose name came through a variable, from files that try no versioned name for that library."""
    steps = [step for step in (*wheel.script.steps, *wheel.script.function_steps) if step.names]
    for step in steps:
        name = step.names[0]
        if step.kind != StepKind.SEARCH or len(step.names) > 1 or not _UNVERSIONED.fullmatch(name):
            continue
        others = (other for other in steps if other.source == step.source)
        if not any(tried.startswith(f"{name}.") for other in others for tried in other.names):
            yield Reference(step.source, name, Timing.MAYBE)


def _report(context: EnvironmentContext, member: str, name: str, severity: Severity) -> Finding:
    message = f"It opens {name}, which only a development package has. That fails, or takes the machine's own copy."
    if name == "libcuda.so":  # most ways to install the driver make this symlink too
        message = f"It opens {name}, which some packages of the driver and some containers lack."
        severity = Severity.WARNING if severity == Severity.ERROR else Severity.NOTE
    return RULE.make_finding(severity, message, _advise(context, name, is_linked=False), binary=member, library=name)


def _advise(context: EnvironmentContext, name: str, is_linked: bool) -> str:
    versioned_name = _find_versioned_name(context, name)
    wanted = versioned_name or f"{name}.N, with the version in its SONAME"
    if is_linked:
        return f"link {wanted} instead, which cuwheel patch --replace-needed can do"
    if libraries.driver_library_of(name):
        return f"open {wanted} instead"
    fix = f"open {wanted} instead, and lead the loader to it with an RPATH, a full path or cuda-pathfinder"
    if not versioned_name:
        fix += "; depend on the package that has it"
    return fix


def _is_absent_symlink(context: EnvironmentContext, name: str) -> bool:
    """Return whether a name has no version, and no installed file has it."""
    return _UNVERSIONED.fullmatch(name) is not None and name not in _list_installed_libraries(context)


def _find_versioned_name(context: EnvironmentContext, name: str) -> str | None:
    """Return the name with a version under which the driver or an installed wheel has a library."""
    versioned = [other for other in _list_installed_libraries(context) if other.startswith(f"{name}.")]
    return libraries.driver_library_of(name) or min(versioned, key=len, default=None)


def _list_installed_libraries(context: EnvironmentContext) -> list[str]:
    listings = (context.environment.root.listing, *context.environment.listings.values())
    return [posixpath.basename(member) for listing in listings for member in listing.libraries]


RULE = Rule(
    name="unversioned-name",
    summary="A library is opened by a name that only a development package has.",
    explanation="""
        The wheel opens a name such as `libcudart.so`, but NVIDIA's package has only `libcudart.so.12`. Without a
        toolkit the load fails. With one, it takes the toolkit's copy, which may be of any major. The same goes for the
        driver's `libcuda.so` and `libnvidia-ml.so`.
    """,
    severity="""
        An error if the import opens the name. It is a warning in a function, or in a binary that calls `dlopen` and has
        no versioned form of the name. Most machines have `libcuda.so`, so that name gets a warning or a note instead.
    """,
    fix="Open the name with its version, and help the loader find it with an RPATH, a full path or cuda-pathfinder.",
    check_failure=check_failure,
    check_plain_install=check_plain_install,
)
