"""The rule `undeclared-dependency`: the wheel cannot be imported or loaded without a package that it does not require.

A framework is a package such as torch, which many wheels leave out on purpose so that users can choose a build. The
wheel is then checked beside it, and `context.assumed_frameworks` lists those. The "plain install" is the wheel with
only the extras that the user named. The "baseline" is a simulated import of it, whose `site` holds the installed
binaries. A `LoadFailure` is a load that fails there, and is `required` if the wheel cannot work without that load.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterator, Mapping

from packaging.utils import canonicalize_name

from cuwheel.analysis import messages, undeclared
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.rule import Rule
from cuwheel.catalog.frameworks import Framework
from cuwheel.deps.release import Release
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding, Severity


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each assumed framework, and each other module that the import needs and no package has."""
    environment = context.environment
    for framework in context.assumed_frameworks:
        yield report_framework(framework, environment.releases)

    required_by_extras = {canonicalize_name(requirement.name) for requirement in environment.root.listing.requirements}
    for module, importer in undeclared.find_absent_modules(environment).items():
        message = f"Importing {importer} imports {module}, which is not in the wheel or in any dependency."
        fix = "require the package that has it, or name it with --with if users install it themselves"
        if canonicalize_name(module) in required_by_extras:
            fix = f"require {module} always, and not only for an extra or for some systems"
        yield RULE.make_finding(Severity.WARNING, message, fix, library=module)


def report_framework(framework: Framework, releases: Mapping[str, Release]) -> Finding:
    """Return the finding for an undeclared framework. `releases` are what the wheel was tried with."""
    package = framework.package
    message = f"The wheel needs {package}, and does not require it."
    if framework.modules != [package]:
        message = f"The wheel needs {package} for {', '.join(framework.modules)}, and does not require it."
    if package in releases:
        message += f" It was tried beside {releases[package]}."
    fix = f"require {package}, or if users must choose their own, say so with --with {package}"
    return RULE.make_finding(Severity.WARNING, message, fix, library=package)


def is_for_optional_framework(context: EnvironmentContext, failure: LoadFailure) -> bool:
    """Return whether a binary that the wheel can do without fails to load because a framework is not installed."""
    framework = undeclared.find_absent_framework(failure, context.baseline.site)
    return not failure.required and framework is not None and framework.package not in context.environment.releases


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Note an optional binary that is for a framework. Only that framework's users load it."""
    framework = undeclared.find_absent_framework(failure, context.baseline.site)
    if framework and is_for_optional_framework(context, failure):
        message = f"It loads only beside {framework.package}, and the package's import does not depend on it."
        fix = f"give --with {framework.package} to have it checked"
        member = messages.member_to_blame(failure, context.baseline.site)
        yield RULE.make_finding(Severity.NOTE, message, fix, binary=member, library=framework.package)


RULE = Rule(
    name="undeclared-dependency",
    summary="The wheel needs a package that it does not require.",
    explanation="""
        The import fails unless the user has installed a package that the wheel does not require. Either its Python code
        imports that package, or its binaries link a framework such as torch. Many extensions leave torch out on
        purpose, so that users can choose a build. Such a wheel is
        [checked with its framework installed](check.md#frameworks-and-hosts).
    """,
    severity="A warning, or a note if only an [optional binary](#optional-binaries) needs the framework.",
    fix="Require the package. If users must install it themselves, name it with `--with` or the setting `with`.",
    check_failure=check_failure,
    check_plain_install=check_plain_install,
)
