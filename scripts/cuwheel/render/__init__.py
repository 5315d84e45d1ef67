"""A result as text, JSON, Markdown, SARIF, JUnit XML or lines for a shell."""

import sys

from cuwheel.config import Shell
from cuwheel.results import Result


def write(result: Result, format_name: str, tree: bool = False, brief: bool = False) -> None:
    """Print to standard output. With `tree`, text and Markdown show the dependency tree.

    With `brief`, text leaves out the edits and the libraries that were loaded.
    """
    if format_name == "text":
        from cuwheel.render import text

        text.write(result, tree, brief)
        return
    from cuwheel.render import machine, markdown, shell

    if format_name in list(Shell):
        sys.stdout.write(shell.render(result.environment or {}, format_name))
    elif format_name == "junit":
        from cuwheel.render import junit

        sys.stdout.write(junit.render(result))
    elif format_name == "markdown":
        sys.stdout.write(markdown.render(result, tree))
    else:
        print(machine.as_json(result) if format_name == "json" else machine.as_sarif(result))


def write_error(message: str) -> None:
    from cuwheel.render.phrases import printable

    print(printable(f"cuwheel: error: {message}"), file=sys.stderr)
