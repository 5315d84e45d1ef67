"""On Linux, choose the C++ compiler that nvcc hands host code to: the machine's own, or gcc from conda-forge.

Each nvcc accepts gcc and clang only up to some version.

The lack of a compiler that fits is a MachineError: this machine is at fault, and not the project.

`FixedPathFolders` makes folders of scripts and links that have the same path in every build.
"""

import contextlib
import logging
import os
import platform
import re
import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from cuwheel.build.conda_gcc import install_conda_gcc
from cuwheel.build.workspace import FixedPathFolders
from cuwheel.catalog.versions import version_tuple
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Toolkit
from cuwheel.util import process

log = logging.getLogger(__name__)
_OLDEST_GCC = 6  # an older one is refused
_OLDEST_GCC_TO_LOOK_FOR = 7  # the first with C++17, which CUDA 13's headers and most projects need
_NEWEST_GCC_FOR_CXX11 = 13  # nvcc cannot read the headers of a later gcc as C++11
_VERSION_MACROS = {"clang": "__clang_major__", "gcc": "__GNUC__"}  # clang defines both, so it comes first


@dataclass(frozen=True)
class HostCompiler:
    """A chosen compiler, and what makes a build use it. The build's default compiler needs no variables or folder."""

    description: str  # such as `gcc 12`
    variables: dict[str, str] = field(default_factory=dict)  # CC, CXX and the like
    folder: Path | None = None  # to put first on PATH, for a build that calls plain nvcc or g++


class _Probe(NamedTuple):
    """What running a compiler showed."""

    description: str
    problem: str = ""  # why it cannot be used


@contextlib.contextmanager
def choose(
    choice: str,
    toolkit: Toolkit | None,
    glibc: tuple[int, ...] | None,
    package_source_options: PackageSourceOptions,
    folders: FixedPathFolders,
    for_cxx11: bool = False,
) -> Iterator[HostCompiler]:
    """Yield the compiler for a value of --host-compiler.

    `choice` is `system` for one of this machine's, `conda` for conda-forge's gcc, `auto`, or a compiler's path or name.
    `auto` takes conda-forge's gcc if none on this machine suits the toolkit, or if this machine's glibc is newer than
    `glibc`, the oldest that the wheel must run with. `for_cxx11` says that the project compiles as C++11, which limits
    the version that is downloaded.
    """
    if choice not in ("auto", "system", "conda"):
        yield _use_program(choice, toolkit, folders)
        return
    problem = ""  # why the machine's own compilers cannot be used
    if choice == "auto" and glibc and version_tuple(platform.libc_ver()[1]) > glibc:
        problem = f"this machine's glibc is newer than {'.'.join(map(str, glibc))}"
    elif choice != "conda":
        compiler, problem = _find_on_system(toolkit, folders)
        if compiler:
            yield compiler
            return
        if choice == "system":
            raise MachineError(f"{problem}; install a compiler that fits, or leave out --host-compiler system")
    with contextlib.ExitStack() as held:
        log.info("taking a compiler from conda-forge%s", f", as {problem}" if problem else "")
        newest_gcc = _newest_accepted(toolkit).get("gcc")
        if toolkit and for_cxx11 and (newest_gcc is None or newest_gcc > _NEWEST_GCC_FOR_CXX11):
            newest_gcc = _NEWEST_GCC_FOR_CXX11
        try:
            gcc = held.enter_context(install_conda_gcc(newest_gcc, glibc, package_source_options, folders))
        except MachineError as error:
            reasons = [problem, f"conda-forge's compiler cannot be had: {error}"]
            raise MachineError(", and ".join(filter(None, reasons))) from None
        yield _write_shims(f"conda-forge's gcc {gcc.major}", gcc.cc, gcc.cxx, folders, gcc.binutils)


def nvcc_checks_version() -> bool:
    """Return whether nvcc will insist on a compiler that it knows. A flag in the user's variables turns that off."""
    variables = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS")
    return not any("-allow-unsupported-compiler" in os.environ.get(name, "") for name in variables)


def read_host_config(toolkit: Toolkit) -> str:
    """Return the header in which nvcc states the compilers that it accepts, or an empty string if it is absent."""
    header = Path(toolkit.root, "include", "crt", "host_config.h")
    if not header.is_file():
        return ""
    return header.read_text("utf-8", "replace")


def _find_on_system(toolkit: Toolkit | None, folders: FixedPathFolders) -> tuple[HostCompiler | None, str]:
    """Return the default compiler if it fits, or else the newest g++-N that does, or else None and the problem."""
    default = _default_program()
    probe = _probe(default, toolkit)
    if not probe.problem:
        if default != "g++" and _probe("g++", toolkit).problem:  # nvcc would still call plain g++
            return _use_program(default, toolkit, folders), ""
        return HostCompiler(probe.description), ""
    newest = _newest_accepted(toolkit).get("gcc", 0)
    for version in reversed(range(_OLDEST_GCC_TO_LOOK_FOR, newest + 1)):
        if not _probe(f"g++-{version}", toolkit).problem:
            return _use_program(f"g++-{version}", toolkit, folders), ""
    return None, probe.problem


def _default_program() -> str:
    """Return the compiler that the user's variables name, without a ccache before it or flags after it, or g++."""
    command = os.environ.get("CUDAHOSTCXX") or os.environ.get("CXX") or ""
    for word in command.split():
        if not word.startswith("-") and not word.endswith("ccache"):
            return word
    return "g++"


def _newest_accepted(toolkit: Toolkit | None) -> dict[str, int]:
    """Return the newest major version of `gcc` and of `clang` that the toolkit takes. Omit a family with no limit."""
    if toolkit is None or not nvcc_checks_version():
        return {}
    header = read_host_config(toolkit)
    newest = {}
    if match := re.search(r"#if __GNUC__ > (\d+)", header):
        newest["gcc"] = int(match[1])
    if match := re.search(r"#if \(__clang_major__ >= (\d+)", header):
        newest["clang"] = int(match[1]) - 1
    return newest


def _probe(program: str, toolkit: Toolkit | None) -> _Probe:
    """Run a compiler to learn its kind and version, and check that the toolkit accepts it."""
    if shutil.which(program) is None:
        return _Probe(program, f"the C++ compiler {program} is not installed")
    outcome = process.run([program, "-x", "c++", "-dM", "-E", os.devnull], timeout=120, logged=False)
    for family, macro in _VERSION_MACROS.items():
        match = re.search(rf"#define {macro} (\d+)", outcome.output)
        if match and outcome.code == 0:
            return _judge_version(program, family, int(match[1]), toolkit)
    return _Probe(program, f"{program} cannot compile C++")


def _judge_version(program: str, family: str, version: int, toolkit: Toolkit | None) -> _Probe:
    description = f"{family} {version}"
    newest = _newest_accepted(toolkit).get(family)
    if toolkit and newest is not None and version > newest:
        return _Probe(
            description, f"{program} is {description}, and CUDA {toolkit.version} takes {family} up to {newest}"
        )
    if family == "gcc" and version < _OLDEST_GCC:
        return _Probe(description, f"{program} is {description}, which is too old")
    return _Probe(description)


def _use_program(program: str, toolkit: Toolkit | None, folders: FixedPathFolders) -> HostCompiler:
    """Return a C++ compiler that is named by its path or its name, with the C compiler that lies beside it."""
    probe = _probe(program, toolkit)
    if probe.problem:
        raise InputError(f"--host-compiler: {probe.problem}")
    cxx = Path(shutil.which(program) or program).absolute()
    cc = cxx.with_name(cxx.name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
    cc_command = [str(cc)]
    if cc == cxx or not cc.exists():
        cc_command = [str(cxx), "-x", "c"]
    return _write_shims(probe.description, cc_command, [str(cxx)], folders, binutils={})


def _write_shims(
    description: str, cc: list[str], cxx: list[str], folders: FixedPathFolders, binutils: dict[str, str]
) -> HostCompiler:
    """Write scripts that run these commands under the usual names, since nvcc itself looks for `gcc` on PATH."""
    commands = {"gcc": cc, "cc": cc, "g++": cxx, "c++": cxx}
    scripts = {name: f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n' for name, command in commands.items()}
    folder = folders.make("compilers", scripts=scripts, links=binutils)
    variables = dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), str(folder / "g++"))
    variables["CC"] = str(folder / "gcc")
    return HostCompiler(description, variables, folder)
