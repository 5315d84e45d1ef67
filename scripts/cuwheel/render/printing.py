"""Print a command's result in the format that was asked for. Each format is imported only when it is used.

Wrapping, which `brief` hides, is the edit that makes a wheel open CUDA's libraries at run time.
"""

import sys

from cuwheel.config import Format, Shell
from cuwheel.render.sanitizing import make_printable
from cuwheel.results import Result


def write(result: Result, format_name: str, tree: bool = False, brief: bool = False) -> None:
    """Print a result to standard output. `format_name` is a `Format`, or a `Shell` for the result's variables.

    With `tree`, text and Markdown show the dependency tree. With `brief`, text leaves out how a wheel was wrapped and
    edited, and which libraries it loaded.
    """
    if format_name == Format.TEXT:
        from cuwheel.render import text_report

        text_report.write(result, tree=tree, brief=brief)
    elif format_name in list(Shell):
        from cuwheel.render import shell

        sys.stdout.write(shell.render(result.environment or {}, format_name))
    elif format_name == Format.JUNIT:
        from cuwheel.render import junit

        sys.stdout.write(junit.render(result))
    elif format_name == Format.MARKDOWN:
        from cuwheel.render import markdown

        sys.stdout.write(markdown.render(result, tree=tree))
    elif format_name == Format.JSON:
        from cuwheel.render import json_report

        print(json_report.render(result))
    else:
        from cuwheel.render import sarif

        print(sarif.render(result))


def write_error(message: str) -> None:
    """Print the error that stopped a command to standard error."""
    print(make_printable(f"cuwheel: error: {message}"), file=sys.stderr)
