"""The rule `missing-library`: a needed library is not in the wheel, in a dependency or on the platform.

Loading is simulated. The "baseline" is the simulation with the newest dependencies, and its `site` holds the installed
binaries. A failure is `required` if the wheel cannot work without that load. A CUDA "major" is 12 for CUDA 12.4.

A failure's `fault` is its cause, and the fault's `importer` is the binary that needs the library. A `Require` is the
edit with which `cuwheel patch` adds a dependency. A "scenario" is the entry in the report that says how a test went,
and a check of the "plain install" is not repeated for each extra.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterator

from cuwheel.analysis import auto_fixes
from cuwheel.analysis.context import EnvironmentContext, mark_scenario_if_failed
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.other_copies import find_copy_of_other_major, find_unreached_copy, is_library_absent
from cuwheel.analysis.rule import Rule
from cuwheel.analysis.rules import links_libpython, not_a_library, unversioned_name
from cuwheel.analysis.rules.undeclared_dependency import is_for_optional_framework
from cuwheel.catalog import libraries, platforms
from cuwheel.importscan import StepKind
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import Require
from cuwheel.util.text import list_first_few


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a library that is not found, unless a copy is installed, which other rules explain better."""
    site = context.baseline.site
    if not is_library_absent(failure.fault) or is_for_optional_framework(context, failure):
        return
    if find_copy_of_other_major(failure.fault, site) or find_unreached_copy(failure, site):
        return
    if _has_rule_of_its_own(context, failure):
        return
    message = f"{describe_failure(failure)}. It is not in the wheel, in any dependency, or part of the platform."
    if not failure.required:
        message += " The package's import does not depend on it, so it may be optional."
    requirement = auto_fixes.require_nvidia_package(failure.fault, site, context.wheel_context.options.cuda)
    if requirement:
        yield _report_with_known_package(failure, site, message, requirement)
    else:
        yield _report_with_unknown_package(failure, site, message)


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report what the wheel leaves to the user's machine without a load being seen to fail."""
    yield from _check_pathfinder_loads(context)
    if context.wheel_context.target.windows:
        yield from _check_redistributable(context)


def _check_pathfinder_loads(context: EnvironmentContext) -> Iterator[Finding]:
    """Report a wheel that opens NVIDIA's libraries through cuda-pathfinder, and is installed with none of them.

    cuda-pathfinder is NVIDIA's Python package that finds and loads those libraries.
    Whether the wheel's import already does so often lies in compiled code, so this is only a warning.
    """
    environment = context.environment
    # `component_of` gives the part of CUDA that a package holds, or None if the package is not NVIDIA's.
    if any(map(libraries.component_of, environment.releases)):
        return
    if any(failure.required for failure in context.baseline.failures):  # that failure is the clearer report
        return
    script = environment.root.script  # an outline of its Python code, where a FIND step is a call of cuda-pathfinder
    loads = [step for step in (*script.steps, *script.function_steps) if step.kind == StepKind.FIND]
    names = sorted({name for load in loads for name in load.names} - {"*"})  # "*" is a name that is computed
    if not names:
        return
    message = (
        f"It opens {list_first_few(names)} through cuda-pathfinder, and no dependency has any of NVIDIA's libraries."
        " That fails on a machine with no CUDA installed."
    )
    fix = "depend on NVIDIA's packages"
    # The extras whose names have a CUDA major, such as `cu12`.
    if extras := [extra for extra in environment.root.listing.extras if libraries.labelled_major(extra)]:
        fix = f"tell users to install the extra {' or '.join(extras)}, and check it with --extra"
    yield RULE.make_finding(Severity.WARNING, message, fix)


def _check_redistributable(context: EnvironmentContext) -> Iterator[Finding]:
    """Report that the wheel needs the Visual C++ redistributable.

    Most machines have it from some other program, so this is only a warning, and one finding stands for all its DLLs.
    """
    with context.scenario("no Visual C++ redistributable") as scenario:
        # `all_links` has each library that a loaded binary needs.
        if not any(platforms.is_redistributable(link.name) for link in context.baseline.all_links):
            return
        simulation = context.simulate(has_redistributable=False)
        failures = [
            failure
            for failure in context.new_failures(simulation)
            if failure.fault.importer and simulation.site.is_own(failure.fault.importer.file)
        ]
        mark_scenario_if_failed(scenario, failures)
        if failures:
            worst = max(failures, key=lambda failure: failure.required)
            dll_names = sorted({failure.fault.library.lower() for failure in failures})
            message = f"On a machine without the Visual C++ redistributable, {describe_failure(worst)}."
            listed_dlls = list_first_few(dll_names)
            fix = f"copy {listed_dlls} into the wheel, as cuwheel repair and delvewheel do, or link with /MT"
            yield RULE.report_failure(worst, simulation.site, message, fix, severity=Severity.WARNING)


def _has_rule_of_its_own(context: EnvironmentContext, failure: LoadFailure) -> bool:
    """Return whether the library is one that neither a dependency nor a copy in the wheel would supply."""
    if failure.fault.importer and links_libpython.is_libpython(failure.fault.library):
        return True
    # `find_text` looks for a text file that has the library's name. `explains` says whether the name only lacks its
    # version, as libfoo.so does for libfoo.so.1.
    return bool(not_a_library.find_text(failure, context.baseline.site)) or unversioned_name.explains(context, failure)


def _report_with_known_package(
    failure: LoadFailure, site: SitePackagesModel, message: str, requirement: Require
) -> Finding:
    fix = f"depend on {requirement.package}"
    if failure.required:
        return RULE.report_failure(failure, site, message, f"{fix} ({PATCH_ADVICE} does)", auto_fixes=[requirement])
    if failure.fault.kind == FaultKind.NOT_INSTALLED:  # a forwarding library from `cuwheel wrap` found nothing to open
        major = failure.fault.symbols[0]  # for this kind of fault, `symbols` holds the wanted major
        fix += f", as --default-major {major} does, or leave it to an extra with --default-major none"
    return RULE.report_failure(failure, site, message, fix)


def _report_with_unknown_package(failure: LoadFailure, site: SitePackagesModel, message: str) -> Finding:
    name = failure.fault.library.rpartition("/")[2]
    tool = "delvewheel" if failure.attempt.process.machine.windows else "auditwheel"
    fix = f"depend on a wheel that provides it, or copy it into this one with {tool}"
    library = libraries.identify(name)
    # A library is "renamed" if a repair tool has put a hash into its name.
    if library and len(library.majors) > 1 and not libraries.is_renamed(name):
        message += f" CUDA {' and '.join(map(str, sorted(library.majors)))} each have that name."
        fix = f"say which CUDA it was built with, as {PATCH_ADVICE} --cuda {max(library.majors)} does"
    if platforms.is_debug_runtime(name):
        fix = "make a release build: only a developer's machine has the debug runtime"
    return RULE.report_failure(failure, site, message, fix)


RULE = Rule(
    name="missing-library",
    summary="A needed library is not in the wheel, in a dependency or on the platform.",
    explanation="""
        The import fails with "cannot open shared object file" or "DLL load failed". The library is in neither the wheel
        nor a dependency, and it is not part of the driver, of Windows or of the manylinux list. The wheel worked on the
        build machine because the library was installed there. A debug runtime such as `msvcp140d.dll` exists only where
        Visual Studio is installed.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries). It is a note if an extra installs the
        library and the package's import does not need it. These cases are warnings:

        - The wheel opens NVIDIA's libraries through cuda-pathfinder, and is installed with none of them.
        - The DLL is a part of the Visual C++ redistributable that Python does not bring, such as `msvcp140.dll`.
        - The DLL is a [delay import](check.md#windows), unless the wheel itself imports one of NVIDIA's libraries that
          way.
    """,
    fix="""
        Depend on the package that has the library. `cuwheel patch` adds the requirement for NVIDIA's libraries. Copy
        any other library into the wheel with auditwheel or delvewheel.
    """,
    check_failure=check_failure,
    check_plain_install=check_plain_install,
)
