"""Run a command, and turn whatever stops it into a result. A step is imported only when it is used."""

import os
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from cuwheel import config
from cuwheel.cli import progress
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.render import phrases
from cuwheel.results import Result
from cuwheel.storage.files import atomic_write
from cuwheel.util.redaction import redact

if TYPE_CHECKING:
    from cuwheel.deps.store import WheelStore

_BUILDING = ("ship", "build")
_OF_SEVERAL_STEPS = (*_BUILDING, "repair", "smoke")


def execute(flags: Mapping[str, Any]) -> tuple[Result, str]:
    """The result, and the format that the user wants it in."""
    result, junit = Result(), ""
    format_name = flags.get("format") if flags.get("format") in config.CHOICES["format"] else "text"
    try:
        settings = config.load(flags, _project(flags))
        format_name = (
            settings.shell if (flags["command"], settings.format) == ("toolkit env", "text") else settings.format
        )
        junit = settings.junit if flags["command"] in ("smoke", "ship", "sweep") else ""
        step_lines = None
        if flags["command"] in _OF_SEVERAL_STEPS:
            step_lines = sys.stdout if format_name == "text" else sys.stderr
        with progress.shown(bool(flags.get("verbose")), step_lines):
            if flags["command"] in _BUILDING:
                _build(flags, settings, result)
            else:
                _dispatch(flags, settings, result)
    except BrokenPipeError:
        raise
    except KeyboardInterrupt:  # no report follows
        for path in result.kept or ():
            print(phrases.printable(phrases.kept(path)), file=sys.stderr)
        raise
    except CuwheelError as error:
        result.error, result.exit_code = redact(str(error)), error.exit_code
    except OSError as error:
        result.error = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or str(error)
        result.exit_code = MachineError.exit_code
    except RecursionError:  # far beyond what Python could import
        result.error = f"{', '.join(flags['subjects'])}: its libraries or modules load each other too deeply to follow"
        result.exit_code = InputError.exit_code
    except MemoryError:
        result.error, result.exit_code = "there is too little memory", MachineError.exit_code
    if junit:
        _write_junit(result, Path(junit))
    return result, str(format_name)


def _project(flags: Mapping[str, Any]) -> Path:
    """The folder whose pyproject.toml holds the settings."""
    if flags["command"] in _BUILDING:
        return Path(os.path.expanduser(flags["subjects"][0]))
    if not (folder := Path(flags.get("project") or "")).is_dir():
        raise InputError(f"the project {folder} is not a folder")
    return folder


def _write_junit(result: Result, path: Path) -> None:
    from cuwheel.render import junit

    try:
        with atomic_write(path) as stream:
            stream.write(junit.render(result).encode())
    except OSError as error:
        result.error = result.error or f"cannot write {path}: {error.strerror}"
        result.exit_code = MachineError.exit_code


def _build(flags: Mapping[str, Any], settings: config.Settings, result: Result) -> None:
    """Run `ship` or `build`. An sdist is unpacked here, as it may have settings of its own."""
    from cuwheel import ship
    from cuwheel.build import sdist

    ship.validate(settings)
    with sdist.project_folder(flags["subjects"][0], settings, result) as project:
        if project != _project(flags):
            settings = config.load(flags, project, temporary=True)
        if flags["command"] == "ship":
            ship.ship(project, settings, result)
        else:
            ship.toolkit_and_build(project, Path(settings.output), settings, result)


def _with_torch(flags: Mapping[str, Any], settings: config.Settings) -> "WheelStore | None":
    """Return the settings with the torch of --torch pinned, for the commands that install or resolve it."""
    if not settings.torch or flags["command"] not in ("patch", "check", "smoke") or flags.get("python"):
        return None
    from cuwheel.ship import torch_pin

    cell = replace(
        settings,
        cuda=flags.get("with_cuda") or settings.cuda,
        python_version=(flags.get("with_python") or "").removesuffix("t") or settings.python_version,
    )
    return torch_pin.pinned(settings, torch_pin.named_by(cell))


def _dispatch(flags: Mapping[str, Any], settings: config.Settings, result: Result) -> None:
    subjects = flags["subjects"]
    match flags["command"]:
        case "repair":
            from cuwheel.ship import repair

            repair(subjects, settings, result)
        case "wrap":
            from cuwheel.wrap import wrap

            wrap(subjects, Path(settings.output), settings, result)
        case "patch":
            from cuwheel.patch import Explicit, patch

            patch(
                subjects,
                Path(settings.output),
                settings,
                result,
                bool(flags.get("dry_run")),
                Explicit.from_flags(flags),
                _with_torch(flags, settings),
            )
        case "check":
            from cuwheel.check import check

            check(subjects, settings, result, flags["against"], _with_torch(flags, settings))
        case "smoke" | "sweep":
            _test(flags, settings, result)
        case "plan":
            from cuwheel.plan import Occasion, plan

            lists = {axis: flags[f"only_{axis}"] for axis in ("os", "cuda", "python")}
            occasion = Occasion(flags["section"] or "", bool(flags["fork"]), bool(flags["published"]), lists)
            plan(flags["subject"], occasion, result, flags.get("absent"))
        case "report":
            from cuwheel.merge import merge

            merge(Path(subjects[0]), result, flags["state"], bool(flags["release"]), flags.get("needs", ""))
        case "doctor":
            from cuwheel.doctor import doctor

            doctor(flags["subject"], flags["python"], settings, result)
        case command:
            _toolkit(command.removeprefix("toolkit "), flags, settings, result)


def _test(flags: Mapping[str, Any], settings: config.Settings, result: Result) -> None:
    from cuwheel.smoke import SmokeOptions, smoke_cell

    trying = SmokeOptions(flags["project"], flags.get("python", ""), flags["with_python"], flags["with_cuda"])
    if flags["command"] == "smoke":
        smoke_cell(flags["subjects"], settings, result, trying, _with_torch(flags, settings))
        return
    from cuwheel.sweep import sweep

    smoking = flags["smoke"] or flags["require_gpu"] or flags["test_command"] or trying.python or trying.cuda
    sweep(flags["subjects"], settings, result, flags["state"], flags["cell"], trying if smoking else None)


def _toolkit(action: str, flags: Mapping[str, Any], settings: config.Settings, result: Result) -> None:
    from cuwheel import toolkit

    fallbacks = {} if settings.lock else flags.get("fallbacks", {})
    settings = replace(settings, **{name: value for name, value in fallbacks.items() if not getattr(settings, name)})
    version = flags.get("subject") or next(iter(flags["subjects"]), "")
    if action in ("list", "lock"):
        from cuwheel.toolkit import remote

        (remote.list_releases if action == "list" else remote.write_lock)(version, settings, result)
    elif action == "prune":
        toolkit.prune(flags["max_size"], bool(flags["dry_run"]), settings, result)
    elif action == "env":
        toolkit.environment(version or settings.cuda, settings, result)
    else:
        toolkit.install(version or settings.cuda, settings.components, settings, result)
