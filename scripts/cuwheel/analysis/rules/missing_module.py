"""The rule `missing-module`: the wheel's Python code imports a module of its own package that the wheel lacks.

An extension module is the usual one: the build skipped it, or put it where the backend does not pack from.
`wheel.absent_modules` has those imports, each with its file (`member`), the module's `name` and its `timing`. A
`WheelListing` has a wheel's file names.

The "plain install" is the wheel with only the extras that the user named. In its `environment`, `root` is what was read
from the wheel, and `releases` are the dependencies. A "native" module is an extension module.

`environment.skipped` names the dependencies that have no wheel, and `wheel.script.extensions` the wheel's extension
modules. `Timing.MAYBE` is an import under a condition, or where a failure is caught.
"""

import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.rule import Rule
from cuwheel.importscan.references import Reference, Timing
from cuwheel.results import Finding, Severity
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import WheelListing

# Files that users do not import, or that are copied from another project.
_NOT_FOR_USERS = re.compile(
    r"(^|/)_?(tests?|testing|examples?|benchmarks?|docs?|scripts|tools|third_?party|vendor(ed)?|extern(als?)?)/"
    r"|(^|/)(test_[^/]*|[^/]*_test|conftest|setup)\.py$"
)
# The names that extension modules usually have.
_NATIVE_NAME = re.compile(r"_[^.]*|[^.]*(_cuda|_ext|_backend|_cpp|_C|_kernels?)|C|lib[^.]+")
_DEEPEST_PROMINENT_MODULE = 2  # deeper than package/sub/module.py, big packages often have modules that nothing uses
_FIX = "see in the build's log whether that module is made and packed, or stop importing it"
_SYMPTOMS = {
    Timing.PACKAGE_IMPORT: "The import fails",
    Timing.MODULE_IMPORT: "Importing this module fails",
    Timing.CALL: "A call into this module fails",
    Timing.MAYBE: "An optional import fails",
}


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each such import, unless a dependency installs the module into the wheel's package."""
    environment = context.environment
    wheel = environment.root
    for reference in wheel.absent_modules:
        if reference.timing != Timing.PACKAGE_IMPORT and _NOT_FOR_USERS.search(reference.member):
            continue
        if any(_has_file_for(listing, reference.name) for listing in environment.listings.values()):
            continue
        severity = _choose_severity(reference, wheel)
        if severity is None:
            continue
        # A dependency whose files are not known may install the module.
        is_all_known = not environment.skipped and environment.listings.keys() == environment.releases.keys()
        if severity == Severity.ERROR and not is_all_known:
            severity = Severity.WARNING
        message = f"{_SYMPTOMS[reference.timing]}: {reference.name} is not in the wheel."
        yield RULE.make_finding(severity, message, _FIX, binary=reference.member, library=reference.name)


def _choose_severity(reference: Reference, wheel: WheelFacts) -> Severity | None:
    """Return how grave an import is, or None if it is not worth reporting."""
    has_stub = _has_file_for(wheel.listing, reference.name)  # such as a .pyi or .pyx file
    is_native = has_stub or _NATIVE_NAME.fullmatch(reference.name.rpartition(".")[2]) is not None
    if is_native and not wheel.binaries and wheel.listing.platforms != ["any"]:  # its tag shows that it should have one
        return Severity.WARNING if reference.timing == Timing.MAYBE else Severity.ERROR
    if reference.timing == Timing.MAYBE:
        return None
    # An extension module can put other modules into sys.modules, and often has stubs for them. Then the name may also
    # be an attribute of such a module.
    parent_folder = reference.name.rpartition(".")[0].replace(".", "/")
    is_in_stub_package = "/" in parent_folder and f"{parent_folder}/__init__.pyi" in wheel.listing.installed
    may_be_made_by_extension = bool(wheel.script.extensions) and (has_stub or is_in_stub_package or not is_native)
    if reference.timing == Timing.PACKAGE_IMPORT:
        return Severity.WARNING if may_be_made_by_extension else Severity.ERROR
    is_prominent = reference.member.count("/") <= _DEEPEST_PROMINENT_MODULE
    if is_prominent and (is_native or reference.timing == Timing.MODULE_IMPORT):
        return Severity.WARNING
    return Severity.NOTE


def _has_file_for(listing: WheelListing, module: str) -> bool:
    if module.partition(".")[0] not in listing.top_level:
        return False
    path = module.replace(".", "/")
    return any(installed.startswith((f"{path}.", f"{path}/")) for installed in listing.installed)


RULE = Rule(
    name="missing-module",
    summary="The wheel lacks a module that its own code imports.",
    explanation="""
        Python raises an `ImportError`, because the wheel imports a module of its own package that neither it nor a
        dependency contains. Usually the build skipped an extension module. Tests are not examined, nor are packages
        that change `sys.modules` or `__path__`. An import in a `try` or under a condition counts only if a platform
        wheel has no binary at all.
    """,
    severity="""
        An error if importing the package reaches that import, or if an extension module is missing from a platform
        wheel that has no binary at all. Otherwise it is a warning, as it is if an extension module or an unread
        dependency may supply the module. It is a note in a deeply nested module, and for a Python module that only a
        function imports.
    """,
    fix="Check in the build's log that the module is built and packed, or stop importing it.",
    check_plain_install=check_plain_install,
)
