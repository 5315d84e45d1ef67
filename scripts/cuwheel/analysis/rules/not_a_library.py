"""The rule `not-a-library`: a file that is loaded as a library, or run as a program, holds only a line of text.

A wheel cannot hold a symbolic link, so a link is installed as a text file with its target's path. A linker script and
a pointer of Git LFS are texts too. `wheel.texts` has each such file by its `member`, its path in the wheel.

The "baseline" is a simulated import, to which these files are invisible. So a `LoadFailure` in it, a load that fails,
says that the library is not found. The wheel's `script` is an outline of its Python code, made of "steps". The `site`
holds the installed wheels, of which `site.root` is the one being checked. A binary's `bare_mentions` are the names
among its strings that end in `.so`.

The script's `steps` run when a module is imported, and its `function_steps` only when a function is called. Its
`public_roots` are the packages that users import.

A wheel's `listing` has its name, version, requirements and file names.
"""

import posixpath
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.importscan.script import ScriptStep, StepKind
from cuwheel.importscan.sources import find_extension_modules
from cuwheel.loader.records import FaultKind
from cuwheel.loader.simulation import LoadFailure
from cuwheel.loader.site import SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import ReplaceLink
from cuwheel.wheel import odd_files
from cuwheel.wheel.facts import WheelFacts

_FIX_FOR_LINK = f"{PATCH_ADVICE}, which copies the target over it, or ship the file once under the name that is opened"
_FIX_FOR_OTHER_TEXT = "pack the real library; if it is stored in Git LFS, fetch that before the build"


def find_text(failure: LoadFailure, site: SitePackagesModel) -> tuple[WheelFacts, str] | None:
    """Return the wheel and the member if a text has the name of a library that is not found."""
    if failure.fault.kind != FaultKind.NOT_FOUND:
        return None
    name = posixpath.basename(failure.fault.library)
    if site.files_named(name):  # a real library has that name too, so the text is not the cause
        return None
    for wheel in site.wheels.values():
        for member in wheel.texts:
            if posixpath.basename(member) == name:
                return wheel, member
    return None


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a text that a binary needs as a library."""
    site = context.baseline.site
    found = find_text(failure, site)
    if found is None:
        return
    wheel, member = found
    if wheel is site.root:
        yield _report(wheel, member, Severity.ERROR if failure.required else Severity.WARNING)
        return
    message = f"{failure.fault.library} does not load: in {wheel.listing.name} it is a text file, not a library."
    yield RULE.report_failure(
        failure, site, message, f"link the file that it names, or require another {wheel.listing.name}"
    )


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report the texts that Python imports or opens, that a binary may open, or that stand for a program."""
    wheel = context.wheel
    modules = {member: module for module, member in find_extension_modules(wheel.texts).items()}
    mentioned = {name for binary in wheel.binaries.values() for name in binary.bare_mentions}
    for member in wheel.texts:
        name = posixpath.basename(member)
        is_module = member in modules and not name.startswith("lib")
        is_opened = any(_opens(step, name) for step in (*wheel.script.steps, *wheel.script.function_steps))
        # The needed steps are those that the import surely takes, and fails with.
        if any(_opens(step, name) for step in wheel.script.list_needed_steps(wheel.script.public_roots)):
            yield _report(wheel, member, Severity.ERROR)
        elif is_opened or is_module or name in mentioned or _leads_to_program(wheel, member):
            yield _report(wheel, member, Severity.WARNING)


def _opens(step: ScriptStep, name: str) -> bool:
    """Return whether a step opens a file of exactly this name, with no other name to fall back on."""
    # OPEN loads a library by its path, and SEARCH by its bare name.
    return step.kind in (StepKind.OPEN, StepKind.SEARCH) and step.names == (name,)


def _leads_to_program(wheel: WheelFacts, member: str) -> bool:
    target = odd_files.resolve_link(member, wheel.texts, wheel.listing.files)
    return target is not None and target in wheel.binaries and wheel.binaries[target].executable


def _report(wheel: WheelFacts, member: str, severity: Severity) -> Finding:
    target = odd_files.resolve_link(member, wheel.texts, wheel.listing.files)
    if target is None:
        message = 'Loading it fails with "file too short" or "invalid ELF header": it is a text file, not a library.'
        return RULE.make_finding(severity, message, _FIX_FOR_OTHER_TEXT, binary=member)
    message = 'Using it fails, as with "file too short": it is a link, which is installed as a line of text.'
    return RULE.make_finding(severity, message, _FIX_FOR_LINK, binary=member, auto_fixes=[ReplaceLink(member, target)])


RULE = Rule(
    name="not-a-library",
    summary="A file that is loaded is a symbolic link or a text file.",
    explanation="""
        A load fails with "file too short" or "invalid ELF header", because the file holds only a line of text. A wheel
        cannot hold symbolic links, so a link is installed as a text file. Linker scripts and Git LFS pointers fail in
        the same way. A link that only a linker would use is not reported.
    """,
    severity="""
        An error if a required binary links the file, or the import opens it. It is a warning if the file is opened
        later, or is a link to a program.
    """,
    fix="Ship the real file under the name that is opened. `cuwheel patch` replaces a link with a copy of its target.",
    check_wheel=check_wheel,
    check_failure=check_failure,
)
