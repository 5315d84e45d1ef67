"""The rule `executable-stack`: a library asks for an executable stack, which dlopen refuses since glibc 2.41.

`context.site.own` lists the wheel's binaries. Each has its path in the wheel as `member`, and what was read from it as
`binary`. The "baseline" is a simulated import with the newest dependencies. A "chain" lists binaries of which each
loaded the next. A `Finding` is one reported fault. Its `fix` is advice in words, and its `auto_fixes` are edits that
`cuwheel patch` can make.

A binary is "optional" if the package can be imported and used without it.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import PATCH_ADVICE, load_chain_to, nearest_own_binary
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import ClearExecstack

_MESSAGE = "With glibc 2.41 or later, {name} does not load: it asks for an executable stack."


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each of the wheel's libraries that asks for an executable stack. Programs are allowed to."""
    for file in context.site.own:
        if file.binary.executable_stack and not file.binary.executable:
            yield RULE.make_finding(
                Severity.ERROR,
                _MESSAGE.format(name=file.name),
                fix=f"{PATCH_ADVICE}, or link with -Wl,-z,noexecstack",
                binary=file.member,
                auto_fixes=[ClearExecstack(file.member)],
            )


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each library of a dependency that asks for an executable stack, if a binary of the wheel loads it."""
    site = context.baseline.site
    importance = BinaryImportance(context.baseline)  # gives an error for a file that the wheel is useless without
    for loaded in context.baseline.loaded:
        library = loaded.file
        if not library.binary.executable_stack or site.is_own(library):
            continue
        if own_binary := nearest_own_binary(loaded, site):
            yield RULE.make_finding(
                importance.severity(own_binary),
                _MESSAGE.format(name=library.name),
                fix=f"require a version of {library.package} that does not",
                binary=own_binary.member,
                library=library.name,
                chain=load_chain_to(loaded, site),
            )


RULE = Rule(
    name="executable-stack",
    summary="A library asks for an executable stack.",
    explanation="""
        With glibc 2.41 or later the library does not load, because it asks for an executable stack. On x86-64, a
        library that says nothing about its stack asks for one too. The usual cause is an assembly file with no
        `.note.GNU-stack` section.
    """,
    severity="""
        An error, also in a dependency's library that the wheel loads. That is a warning if only an
        [optional binary](#optional-binaries) loads it.
    """,
    fix="""
        Link with `-Wl,-z,noexecstack`, or run `cuwheel patch`. For a dependency, require a version without the fault.
    """,
    check_wheel=check_wheel,
    check_environment=check_environment,
)
