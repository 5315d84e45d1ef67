"""Refuse a report that would be written over an input, a wheel or another report.

The report files are those of --junit and --state, and those that an action's inputs name. --state is the file in which
`cuwheel sweep`, the scheduled check of wheels, keeps its last results. An `Invocation` is a parsed command line, and
its "operands" are the positional arguments.
"""

import contextlib
import itertools
from collections.abc import Iterator, Mapping
from pathlib import Path

from cuwheel.cli.arguments import Invocation
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.config.sections import TEST_WHEELS
from cuwheel.errors import InputError
from cuwheel.storage.destinations import is_same_file


def refuse_clashing_reports(
    invocation: Invocation, settings: Settings, more_reports: Mapping[str, str] | None = None
) -> None:
    """Raise InputError for a report file that would replace another file of this run.

    `more_reports` has further paths, each under the name that the user gave it by. An empty path is no file.
    """
    named = {"--state": invocation.arguments.state, **(more_reports or {})}
    if invocation.command in TEST_WHEELS:  # the commands that run a wheel's tests
        named["--junit"] = settings.junit
    reports = {option: Path(path) for option, path in named.items() if path}

    for first, second in itertools.combinations(reports, 2):
        if is_same_file(reports[first], reports[second]):
            raise InputError(f"{first} and {second} are both {reports[first]}; give each a file of its own")
    for option, report in reports.items():
        if report.suffix.lower() == ".whl":  # the names of the wheels to be written are not known yet
            raise InputError(f"{option} is the file that a report is written to, and {report} is a wheel's name")
        for path in _list_inputs(invocation, settings):
            if is_same_file(report, path):
                raise InputError(f"{path} would be overwritten; give another file for {option}")


def _list_inputs(invocation: Invocation, settings: Settings) -> Iterator[Path]:
    """Yield the files that the operands, the flags and the settings name."""
    from cuwheel.deps.locate import matching_paths

    # --against names an older wheel to compare with.
    for operand in (*invocation.operands, invocation.arguments.against):
        with contextlib.suppress(InputError):  # a folder without wheels, which is for the command to judge
            yield from matching_paths(operand)
    yield from map(Path, filter(None, (*settings.constraint, *settings.build_constraint, settings.lock)))
    yield invocation.settings_folder / "pyproject.toml"
    if invocation.command == Command.REPORT:  # it reads the JSON reports of a workflow's jobs from a folder
        from cuwheel.analysis.job_reports import list_report_files

        with contextlib.suppress(InputError):  # the same goes for a folder without a plan
            yield from list_report_files(Path(invocation.operand))
    if invocation.command == Command.PLAN and not invocation.operand:  # it then reads its default matrix file
        from cuwheel.plan.command import DEFAULT_FILES

        yield from map(Path, DEFAULT_FILES)
