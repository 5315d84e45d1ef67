"""A result as text, JSON, Markdown or SARIF."""

import sys

from cuwheel.results import Result


def write(result: Result, format_name: str, tree: bool = False) -> None:
    """Print to standard output. With `tree`, text and Markdown show the dependency tree."""
    from cuwheel.report import machine, markdown, text

    if format_name == "text":
        text.write(result, tree)
    elif format_name == "markdown":
        sys.stdout.write(markdown.render(result, tree))
    else:
        print(machine.as_json(result) if format_name == "json" else machine.as_sarif(result))


def write_error(message: str) -> None:
    from cuwheel.report.phrases import printable

    print(printable(f"cuwheel: error: {message}"), file=sys.stderr)
