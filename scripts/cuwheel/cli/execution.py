"""Run a command with its settings and a display of its progress, and record an error that stops it in its result.

BUILD_COMMANDS are the commands `ship` and `build`, whose operand is a project. TEST_WHEELS are `ship`, `smoke` and
`sweep`, which install and run wheels.

The exit code of MachineError, 3, says that the network, the disk or a tool failed, and not the wheel.
"""

import contextlib
import logging
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, TextIO

from cuwheel import config
from cuwheel.cli.arguments import Invocation
from cuwheel.cli.dispatch import dispatch
from cuwheel.cli.progress import show_progress
from cuwheel.cli.report_files import refuse_clashing_reports
from cuwheel.config import Format, Settings, Shell
from cuwheel.config.choices import Command
from cuwheel.config.loading import read_format
from cuwheel.config.misspellings import describe_misspelt_variables
from cuwheel.config.sections import BUILD_COMMANDS, PRUNE_OR_MEASURE, TEST_WHEELS
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.render import phrases, sanitizing
from cuwheel.results import Result
from cuwheel.storage.files import atomic_write, naming_full_disk
from cuwheel.util.redaction import redact

log = logging.getLogger(__name__)
# These have several steps that take long, so each step's line is printed as soon as it ends.
_MULTI_STEP_COMMANDS = BUILD_COMMANDS | {Command.REPAIR, Command.SMOKE}


class Execution(NamedTuple):
    """The result of a command, and the format that the user wants it printed in."""

    result: Result
    output_format: Format | Shell


def execute(invocation: Invocation, run: Callable[[Invocation, Settings, Result], object] = dispatch) -> Execution:
    """Load the settings, call `run`, and record any error in the result.

    A GitHub action passes its own `run` if its command needs more than flags.
    """
    result = Result()
    output_format: Format | Shell = read_format(invocation.setting_flags, invocation.settings_folder)
    junit_path = ""
    try:
        settings = load_settings(invocation)
        output_format = settings.format
        if invocation.command == Command.TOOLKIT_ENV and settings.format == Format.TEXT:
            output_format = settings.shell
        refuse_clashing_reports(invocation, settings)
        if invocation.command in TEST_WHEELS:
            junit_path = settings.junit
        with show_progress(invocation.arguments.verbose, _stream_for_steps(invocation.command, settings.format)):
            for warning in describe_misspelt_variables(os.environ):
                log.warning("%s", warning)
            # A write that names no other place is one into the cache.
            with _holding_cache(invocation.command, settings), naming_full_disk(settings.cache.root):
                run(invocation, settings, result)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:  # no report follows, so say now where the unfinished built wheels are `kept`
        for path in result.kept or ():
            print(sanitizing.make_printable(phrases.describe_kept_wheel(path)), file=sys.stderr)
        raise
    except CuwheelError as error:
        result.error = redact(str(error))
        result.exit_code = error.exit_code
    except OSError as error:
        result.error = _describe_os_error(error)
        result.exit_code = MachineError.exit_code
    except RecursionError:  # the chain is far deeper than Python itself could import
        result.error = (
            f"{', '.join(invocation.operands)}: its libraries or modules load each other too deeply to follow"
        )
        result.exit_code = InputError.exit_code
    except MemoryError:
        result.error = "there is too little memory"
        result.exit_code = MachineError.exit_code
    if junit_path:
        _write_junit(result, Path(junit_path))
    return Execution(result, output_format)


def load_settings(invocation: Invocation) -> Settings:
    """Return the settings of a call, from its flags, the variables and its project's pyproject.toml."""
    project = Path(invocation.arguments.project)
    if invocation.command not in BUILD_COMMANDS and not project.is_dir():
        raise InputError(f"the project {project} is not a folder")
    return config.load(invocation.setting_flags, invocation.settings_folder)


def _holding_cache(command: Command, settings: Settings) -> contextlib.AbstractContextManager[None]:
    """Return the context that stops a pruning of the cache from deleting what a command uses."""
    # PRUNE_OR_MEASURE are `cache info`, `cache prune` and `toolkit prune`.
    if command in PRUNE_OR_MEASURE or command in (Command.INIT, Command.REPORT):  # the last two use no cache
        return contextlib.nullcontext()
    return settings.cache.in_use()


def _stream_for_steps(command: Command, output_format: Format) -> TextIO | None:
    """Return where to print each step's line as it ends, or None to leave them all to the report."""
    if command not in _MULTI_STEP_COMMANDS:
        return None
    if output_format == Format.TEXT:
        return sys.stdout
    return sys.stderr


def _describe_os_error(error: OSError) -> str:
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    return error.strerror or str(error)


def _write_junit(result: Result, path: Path) -> None:
    """Write the result as JUnit XML. A failure to do so is recorded in the result."""
    from cuwheel.render import junit

    try:
        with atomic_write(path) as stream:
            stream.write(junit.render(result).encode())
    except OSError as error:
        result.error = result.error or f"cannot write {path}: {error.strerror}"
        result.exit_code = MachineError.exit_code
