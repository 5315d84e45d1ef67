"""Speak to GitHub's runner, through workflow commands and the files that it names in GITHUB_* variables.

Text that came from a user or a wheel is escaped, so that the runner never takes it for a command.

scripts/job_preparation.py sets its outputs before any dependency is installed, so `render` is imported on first use.
"""

import contextlib
import os
import secrets
from collections.abc import Iterator, Mapping, Sequence

from cuwheel.storage.files import naming_full_disk

_MOST_SUMMARY_BYTES = 1 << 20  # GitHub refuses a larger step summary
_SUMMARY_CUT_NOTICE = "\n\nThis summary is cut short. The JSON report has everything.\n"


@contextlib.contextmanager
def workflow_commands_stopped() -> Iterator[None]:
    """Make the runner ignore workflow commands for a while, so that it obeys nothing that a build or a wheel prints."""
    token = secrets.token_hex(16)
    print(f"::stop-commands::{token}", flush=True)
    try:
        yield
    finally:
        print(f"::{token}::", flush=True)


def write_annotation(level: str, title: str, message: str) -> None:
    """Show a message on the run's page. `level` is `error`, `warning` or `notice`."""
    escaped_title = _escape(title).replace(":", "%3A").replace(",", "%2C")
    print(f"::{level} title={escaped_title}::{_escape(message)}")


def append_summary(markdown: str) -> None:
    """Add to the step's summary, cut at the end of a line if it is too large."""
    data = markdown.encode()
    if len(data) > _MOST_SUMMARY_BYTES:
        whole_lines = data[: _MOST_SUMMARY_BYTES - len(_SUMMARY_CUT_NOTICE)].rpartition(b"\n")[0]
        markdown = whole_lines.decode() + _SUMMARY_CUT_NOTICE
    _append_to_file("GITHUB_STEP_SUMMARY", markdown)


def set_outputs(outputs: Mapping[str, str]) -> None:
    """Set the step's outputs."""
    _append_to_file("GITHUB_OUTPUT", _format_assignments(outputs))


def set_variables(variables: Mapping[str, str]) -> None:
    """Set environment variables for the job's later steps."""
    _append_to_file("GITHUB_ENV", _format_assignments(variables))


def add_to_path(folders: Sequence[str]) -> None:
    """Put folders in front of PATH, in this order, for the job's later steps."""
    lines = [f"{folder}\n" for folder in folders if "\n" not in folder]
    _append_to_file("GITHUB_PATH", "".join(reversed(lines)))  # the runner puts each line in front of the one before


def _escape(text: str) -> str:
    from cuwheel.render.sanitizing import make_printable

    # `make_printable` takes out passwords, and all that a terminal or the runner would obey.
    return make_printable(text).replace("%", "%25").replace("\n", "%0A")


def _format_assignments(values: Mapping[str, str]) -> str:
    """Return the runner's form for values of several lines, with a random delimiter that no value holds."""
    delimiter = secrets.token_hex(16)
    return "".join(f"{name}<<{delimiter}\n{value}\n{delimiter}\n" for name, value in values.items())


def _append_to_file(variable: str, text: str) -> None:
    """Append to the file that an environment variable names, if it is set."""
    if path := os.environ.get(variable):
        with (
            naming_full_disk(path),  # adds the path to an error about a full disk
            open(path, "a", encoding="utf-8", errors="backslashreplace", newline="\n") as stream,
        ):
            stream.write(text)
