"""The rule `not-executable`: a program in the wheel is installed without the permission to run.

An installer sets that permission only if the zip records it. A `member` is a file's path in the wheel, and `auto_fixes`
are edits that `cuwheel patch` can make.

`wheel.unrunnable` lists such programs. One `may_get_chmod` if a module that names it also calls chmod, and
`wheel_has_chmod` says whether any module does. A "command" is a file in the wheel's `.data/scripts` folder.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import MakeExecutable
from cuwheel.wheel import odd_files

_FIX = f"{PATCH_ADVICE}, or keep the mode 755 when the file is copied and packed"


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each such program. It is an error if the wheel's code names it, and nothing may set its mode.

    uv makes each of a wheel's commands executable, though pip does not.
    """
    for program in context.wheel.unrunnable:
        message = "Running this program fails with PermissionError: the wheel does not mark it as executable."
        severity = Severity.WARNING
        if program.is_named_in_code and not program.wheel_has_chmod and not odd_files.is_command(program.member):
            severity = Severity.ERROR
        elif program.may_get_chmod:
            severity = Severity.NOTE
            message = "The wheel's code may make this program executable, which fails where the install is read-only."
        yield RULE.make_finding(
            severity, message, _FIX, binary=program.member, auto_fixes=[MakeExecutable(program.member)]
        )


RULE = Rule(
    name="not-executable",
    summary="A program lacks the permission to run.",
    explanation="""
        Starting a program from a Linux wheel raises `PermissionError`, because the wheel does not mark the file as
        executable.
    """,
    severity="""
        An error if the wheel's code names the program and never calls `chmod`, and a note if the module that names it
        does call `chmod`. Otherwise it is a warning. That includes the wheel's `scripts` folder, whose files uv makes
        executable and pip does not.
    """,
    fix="Keep the mode 755 when the file is packed. `cuwheel patch` sets it.",
    check_wheel=check_wheel,
)
