"""Make the command line's parser from the tables of options. It imports little, so that --help starts at once.

Those tables are dataclasses with an `Option` for each field. An option's `kind` is the type of its value, its `alias` a
second spelling of its flag, and its `section` the heading that --help lists it under. An `Invocation` is a parsed
command line.
"""

import argparse
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from cuwheel import __version__
from cuwheel.cli.arguments import Invocation, flags_of
from cuwheel.config.choices import Command
from cuwheel.config.option import Option
from cuwheel.config.sections import SECTIONS


@dataclass(frozen=True)
class Operand:
    """What a command takes without a flag."""

    metavar: str
    help: str
    nargs: int | str = 1  # as argparse has it: "?" for an optional one, "+" for one or more


@dataclass(frozen=True)
class Usage:
    """What --help says of a command."""

    purpose: str
    operand: Operand | None = None


_CUDA_VERSIONS = "12, 12.6, 12.6.3 or latest"
_WHEEL_FORMS = "a file, a folder, a glob, or a requirement such as torch==2.5.1"
_WHEELS = Operand("WHEEL", _WHEEL_FORMS, "+")
_PROJECT = Operand(
    "PROJECT", "a folder with a pyproject.toml or setup.py, an sdist, or a requirement such as pycuda==2026.1"
)
# For the commands that are two words.
_GROUP_PURPOSES = {"toolkit": "install and manage CUDA toolkits", "cache": "show and limit the size of cuwheel's cache"}

USAGES = {
    Command.SHIP: Usage("install CUDA, then build, repair, check and test a project's wheel", _PROJECT),
    Command.TOOLKIT_INSTALL: Usage(
        "install a CUDA toolkit into the cache", Operand("V", f"{_CUDA_VERSIONS}; not needed with --lock", "?")
    ),
    Command.TOOLKIT_LIST: Usage(
        "list the CUDA releases that can be installed", Operand("V", "only those that match", "?")
    ),
    Command.TOOLKIT_LOCK: Usage("record a toolkit's exact files and hashes", Operand("V", _CUDA_VERSIONS)),
    Command.TOOLKIT_ENV: Usage(
        "print the shell commands that activate a toolkit, and install it if needed",
        Operand("V", _CUDA_VERSIONS, "?"),
    ),
    Command.TOOLKIT_PRUNE: Usage("remove the least recently used toolkits"),
    Command.CACHE_INFO: Usage("say where the cache is, and what takes its space"),
    Command.CACHE_PRUNE: Usage("remove the least recently used entries, until the cache fits a size"),
    Command.BUILD: Usage("build a project's wheel with a chosen CUDA", _PROJECT),
    Command.REPAIR: Usage(
        "vendor, tag, wrap, patch and check a wheel that was built elsewhere",
        Operand("WHEEL", "a file, a folder or a glob", "+"),
    ),
    Command.WRAP: Usage("make one build of a wheel work with several CUDA major versions", _WHEELS),
    Command.SLIM: Usage("shrink a wheel by compressing its GPU code and dropping unneeded architectures", _WHEELS),
    Command.COMBINE: Usage("merge builds of one release, such as for the CPU and CUDA, into one wheel", _WHEELS),
    Command.PATCH: Usage(
        "fix the faults that check finds, or edit a binary's links and search path",
        Operand("WHEEL", f"{_WHEEL_FORMS}; for explicit edits, also a bare ELF or PE file", "+"),
    ),
    Command.CHECK: Usage("predict where a wheel will and will not load", _WHEELS),
    Command.SMOKE: Usage(
        "install a wheel in a new environment, import it, load its kernels and test its libraries",
        Operand("WHEEL", f"{_WHEEL_FORMS}; with --python, also an installed package", "+"),
    ),
    Command.DOCTOR: Usage(
        "say why an installed package does not load, and what fixes it",
        Operand("PACKAGE", "its name or its module; without one, all that use CUDA", "?"),
    ),
    Command.INIT: Usage(
        "write a repository's matrix file, settings and workflows",
        Operand("FOLDER", "the project, or the top of its repository (default: the current folder)", "?"),
    ),
    Command.PLAN: Usage(
        "list the CI jobs that build and test a matrix of systems, CUDA versions and Pythons",
        Operand("FILE", "the matrix file (default: .github/cuwheel.yml)", "?"),
    ),
    Command.SWEEP: Usage("check wheels with the newest dependencies, and name any release that broke one", _WHEELS),
    Command.REPORT: Usage(
        "merge the reports of a matrix's jobs, and say which combinations passed",
        Operand("FOLDER", "a folder with plan.json, and an ID.json for each job"),
    ),
    Command.PUBLISH: Usage(
        "upload the wheels that passed their tests to a GitHub Release",
        Operand("WHEEL", "a file, a folder or a glob", "+"),
    ),
    Command.INDEX: Usage(
        "add wheels to a static package index, with a page on which users find the right one",
        Operand("WHEEL", _WHEEL_FORMS, "*"),
    ),
}


def parse_command_line(argv: Sequence[str] | None) -> Invocation:
    """Return what the command line asks for. argparse exits after --help or bad usage."""
    if argv is None:
        argv = sys.argv[1:]
    named_commands = tuple(command for command in USAGES if set(command.value.split()).issubset(argv))
    flags = vars(make_parser(with_flags_of=named_commands).parse_args(argv))
    operands = flags["operands"]
    if isinstance(operands, str):  # argparse gives an optional operand as a string, and not in a list
        operands = [operands]
    return Invocation.from_flags(flags["command"], operands, flags)


def make_parser(with_flags_of: Collection[Command] = tuple(USAGES)) -> argparse.ArgumentParser:
    """Return the parser of every command. Adding flags takes most of the time, so only some commands may get theirs."""
    parser = argparse.ArgumentParser(prog="cuwheel", description="Ship CUDA wheels that load on every user's machine.")
    parser.add_argument("--version", action="version", version=f"cuwheel {__version__}")
    top_level = parser.add_subparsers(metavar="COMMAND", required=True)
    subparsers = {"": top_level}  # by a command's first word, such as `toolkit`; "" for one-word commands
    for command, usage in USAGES.items():
        group, _, word = command.value.rpartition(" ")
        if group not in subparsers:
            purpose = _GROUP_PURPOSES[group]
            group_parser = top_level.add_parser(group, help=purpose, description=purpose, allow_abbrev=False)
            subparsers[group] = group_parser.add_subparsers(metavar="ACTION", required=True)
        command_parser = subparsers[group].add_parser(
            word, help=usage.purpose, description=usage.purpose, allow_abbrev=False
        )
        if command in with_flags_of:
            _add_arguments(command_parser, command)
    return parser


def _add_arguments(parser: argparse.ArgumentParser, command: Command) -> None:
    """Give a command's parser its operand, and its flags under the titles of their sections."""
    parser.set_defaults(command=command, operands=[])
    operand = USAGES[command].operand
    if operand:
        parser.add_argument("operands", metavar=operand.metavar, help=operand.help, nargs=operand.nargs, default=[])
    options = flags_of(command)
    for section in SECTIONS:
        group = parser.add_argument_group(section.title.lower())  # argparse does not show an empty one
        for option in options:
            if option.section is section:
                spellings = filter(None, [option.alias, option.flag])
                group.add_argument(*spellings, dest=option.name, help=_help_text(option), **_flag_shape(option))


def _help_text(option: Option) -> str:
    text = option.help
    if option.described_default:
        text += f" (default: {option.described_default})"
    return text.replace("`", "").replace("%", "%%")


def _flag_shape(option: Option) -> dict[str, Any]:
    """Return the arguments of `add_argument` that say what follows a flag. A flag that is not given stays None."""
    assert option.kind is not None
    if option.kind.is_switch:
        return {"action": "store_true", "default": None}
    shape: dict[str, Any] = {"metavar": option.metavar or None, "choices": option.choices or None}
    if option.kind.is_list:
        shape["action"] = "append"
    if isinstance(option.metavar, tuple):
        shape["nargs"] = len(option.metavar)
    return shape
