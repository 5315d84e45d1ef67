"""Define the flags that are not settings, and `Invocation`, which holds all that one call of a command was given.

A setting describes a project, and can also come from a variable or pyproject.toml. These flags describe one call, so
they have neither. Each field is `option(section of --help, kind of value, help text, ...)`. Unless `commands` says
otherwise, every command of the section takes the flag.

`smoke` installs and tests a wheel. `sweep` is the scheduled check of wheels against their newest dependencies. A cell
is one combination of system, CUDA and Python in a test matrix. A label is the local part of a wheel's version, such as
`+cu128`, and so a part of its file name. To ship is to build, repair, check and test a wheel.

`kinds.LINES` is a list whose items may hold spaces and commas. `manual` is the page of docs/ that says more.
"""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cuwheel.config import kinds
from cuwheel.config.choices import Command
from cuwheel.config.option import Option, option, options_of
from cuwheel.config.sections import (
    BUILD_COMMANDS,
    CHECK,
    EXPLICIT_EDITS,
    FETCH_FOR_ANY_MACHINE,
    GENERAL,
    INDEX,
    MATRIX,
    PUBLISH,
    SMOKE,
)
from cuwheel.config.settings import Settings

_TEST_ONE_CELL = {Command.SMOKE, Command.SWEEP}


# fmt: off
@dataclass(frozen=True)
class Arguments:
    """The values of the flags that are not settings, exactly as they were typed."""

    verbose: bool = option(
        GENERAL, kinds.SWITCH, "show the output of the tools that cuwheel runs",
        alias="-v",
    )
    project: str = option(
        GENERAL, kinds.TEXT, "the project whose settings apply; `smoke` and `sweep` also run its tests on a GPU",
        metavar="DIR",
        commands=FETCH_FOR_ANY_MACHINE | {Command.SMOKE},
    )
    dry_run: bool = option(
        GENERAL, kinds.SWITCH, "say what would be done, and change nothing",
        commands={Command.PATCH, Command.TOOLKIT_PRUNE, Command.CACHE_PRUNE, Command.PUBLISH},
    )
    set_rpath: str | None = option(
        EXPLICIT_EDITS, kinds.TEXT, "set DT_RPATH; an empty value removes the search path",
        default=None, metavar="PATH", manual="patch.md#explicit-edits",
    )
    set_runpath: str | None = option(
        EXPLICIT_EDITS, kinds.TEXT, "set DT_RUNPATH",
        default=None, metavar="PATH",
    )
    add_needed: Sequence[str] = option(
        EXPLICIT_EDITS, kinds.LINES, "link one more library; on Windows also as `NAME.dll!FUNCTION`",
        metavar="NAME",
    )
    remove_needed: Sequence[str] = option(
        EXPLICIT_EDITS, kinds.LINES, "remove the link to a library",
        metavar="NAME",
    )
    replace_needed: Sequence[Sequence[str]] = option(
        EXPLICIT_EDITS, kinds.LINES, "link NEW instead of OLD",
        metavar=("OLD", "NEW"),
    )
    clear_execstack: bool = option(
        EXPLICIT_EDITS, kinds.SWITCH, "stop asking for an executable stack",
    )
    binary: Sequence[str] = option(
        EXPLICIT_EDITS, kinds.LINES, "limit explicit edits to the binaries whose path or name matches",
        metavar="PATTERN",
    )
    against: str = option(
        CHECK, kinds.TEXT, "report the GPUs, drivers and CUDA versions lost since this wheel, and the size change",
        metavar="OLD_WHEEL", commands={Command.CHECK},
    )
    python: str = option(
        SMOKE, kinds.TEXT, "an existing environment, by its folder or its Python",
        metavar="PYTHON", commands={Command.SMOKE, Command.DOCTOR},
    )
    with_python: str = option(
        SMOKE, kinds.TEXT, "test with this Python version",
        metavar="V", commands=_TEST_ONE_CELL,
    )
    with_cuda: str = option(
        SMOKE, kinds.TEXT,
        "test with NVIDIA's packages from this CUDA release, and fail if the libraries of another are loaded",
        metavar="V", commands=_TEST_ONE_CELL,
    )
    section: str = option(
        MATRIX, kinds.TEXT, "the part of the matrix file that applies: `pull-request` or `sweep`",
        metavar="NAME", choices=("pull-request", "sweep"),
    )
    fork: bool = option(
        MATRIX, kinds.SWITCH, "plan for a fork's pull request, which gets no self-hosted runner",
    )
    published: bool = option(
        MATRIX, kinds.SWITCH, "plan a sweep of published wheels, with nothing to build",
    )
    only_os: str = option(
        MATRIX, kinds.TEXT, "use these systems instead of the matrix file's",
        metavar="LIST",
    )
    only_cuda: str = option(
        MATRIX, kinds.TEXT, "use these CUDA versions instead of the matrix file's",
        metavar="LIST",
    )
    only_python: str = option(
        MATRIX, kinds.TEXT, "use these Pythons instead of the matrix file's",
        metavar="LIST",
    )
    only_torch: str = option(
        MATRIX, kinds.TEXT, "use these torch versions instead of the matrix file's",
        metavar="LIST",
    )
    keep_names: bool = option(
        MATRIX, kinds.SWITCH, "add no local version to wheels that differ only in CUDA, unless the matrix file asks",
        manual="matrix.md#labels",
    )
    missing_from: str = option(
        MATRIX, kinds.TEXT, "plan only the builds that have no wheel on this index, page, folder or GitHub Release",
        metavar="INDEX", manual="publish.md#planning-only-what-is-missing",
    )
    package: str = option(
        MATRIX, kinds.TEXT, "the name that `--missing-from` looks for",
        default_text="pyproject.toml's", metavar="NAME",
    )
    package_version: str = option(
        MATRIX, kinds.TEXT, "the version that `--missing-from` looks for",
        default_text="pyproject.toml's", metavar="V",
    )
    state: str = option(
        MATRIX, kinds.TEXT, "the file in which a sweep keeps its results for the next one",
        metavar="FILE", manual="sweep.md#the-state", commands={Command.SWEEP, Command.REPORT},
    )
    cell: str = option(
        MATRIX, kinds.TEXT, "a name for this sweep's entries, if several sweeps share one state file",
        metavar="NAME", commands={Command.SWEEP},
    )
    smoke: bool | None = option(
        MATRIX, kinds.SWITCH, "also install, import and test each wheel",
        default=None, manual="sweep.md#running-the-wheels", commands={Command.SWEEP},
    )
    no_smoke: bool = option(
        MATRIX, kinds.SWITCH, "run no code of a wheel, even if another option implies `--smoke`",
        commands={Command.SWEEP},
    )
    release: bool = option(
        MATRIX, kinds.SWITCH, "fail if a build made no wheel, or two made wheels of one name",
        commands={Command.REPORT},
    )
    uses: str = option(
        MATRIX, kinds.TEXT, "the repository and the commit that the workflows take cuwheel's actions from",
        default_text="the one that they use now, else this cuwheel's", metavar="OWNER/REPO@REF",
        manual="init.md#which-cuwheel", commands={Command.INIT},
    )
    check: bool = option(
        MATRIX, kinds.SWITCH, "write nothing, and fail if a workflow is out of date",
        manual="init.md#keeping-it-up-to-date", commands={Command.INIT},
    )
    publish_to: Sequence[str] = option(
        MATRIX, kinds.WORDS,
        "also write a release workflow that publishes to any of `releases`, `pages` and `pypi`; `none` undoes it",
        metavar="LIST", manual="publish.md#setting-it-up", commands={Command.INIT},
    )
    no_sweep: bool = option(
        MATRIX, kinds.SWITCH, "leave out the workflow that retests wheels with new dependencies",
        commands={Command.INIT},
    )
    reports: Sequence[str] = option(
        PUBLISH, kinds.LINES, "JSON reports of `ship`, `smoke` or a matrix's jobs, or folders of them",
        metavar="PATH", manual="publish.md#which-wheels-passed", commands={Command.PUBLISH, Command.INDEX},
    )
    untested: bool = option(
        PUBLISH, kinds.SWITCH, "publish wheels even if no report shows that they passed",
    )
    skip_failed: bool = option(
        PUBLISH, kinds.SWITCH, "publish the wheels that passed, even if others did not",
    )
    from_release: Sequence[str] = option(
        INDEX, kinds.WORDS, "also link to the wheels of the GitHub Release with this tag",
        metavar="TAG", manual="package-index.md#wheels-in-a-github-release",
    )
    replace: bool = option(
        INDEX, kinds.SWITCH, "replace a listed wheel that has the same name and different content",
        manual="package-index.md#adding-to-an-index",
    )
    yank: Sequence[str] = option(
        INDEX, kinds.LINES, "yank the wheels that match a requirement such as `demo==1.0`, or a pattern for file names",
        metavar="WHICH", manual="package-index.md#yanking",
    )
    yank_reason: str = option(
        INDEX, kinds.TEXT, "what installers tell a user who asks for a wheel that `--yank` names",
        metavar="TEXT",
    )
    unyank: Sequence[str] = option(
        INDEX, kinds.LINES, "undo `--yank` for the wheels that match",
        metavar="WHICH",
    )
# fmt: on


@dataclass(frozen=True)
class Invocation:
    """One call of a command, from the command line or from an action."""

    command: Command
    operands: Sequence[str]  # what follows the command without a flag: wheels, a project, a version or a file
    arguments: Arguments
    setting_flags: Mapping[str, Any]  # the settings that were given as flags, for `config.load`

    @classmethod
    def from_flags(cls, command: Command, operands: Sequence[str], flags: Mapping[str, Any]) -> "Invocation":
        """Sort the values of flags into arguments and settings. None stands for a flag that was not given."""
        given = {name: value for name, value in flags.items() if value is not None}
        arguments = Arguments(**{name: given[name] for name in options_of(Arguments) if name in given})
        setting_flags = {name: given[name] for name in options_of(Settings) if name in given}
        return cls(command, operands, arguments, setting_flags)

    @property
    def operand(self) -> str:
        """Return the operand of a command that takes at most one, or an empty string."""
        return next(iter(self.operands), "")

    @property
    def settings_folder(self) -> Path:
        """Return the folder whose pyproject.toml holds the settings."""
        if self.command in BUILD_COMMANDS or self.command == Command.INIT:  # their operand is a project
            return Path(os.path.expanduser(self.operand))
        return Path(self.arguments.project)


def flags_of(command: Command) -> list[Option]:
    """Return the settings and the arguments that a command takes as flags."""
    options = [*options_of(Settings).values(), *options_of(Arguments).values()]
    return [candidate for candidate in options if command in candidate.commands]
