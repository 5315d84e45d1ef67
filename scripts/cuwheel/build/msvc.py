"""On Windows, choose an MSVC toolset that the CUDA toolkit accepts, and get the variables under which it runs.

One Visual Studio may hold several toolsets. A developer prompt is a shell in which vcvarsall.bat has set one up.
A `Toolkit` is the installed CUDA toolkit, or None for a build without CUDA. Its "host config" is the header
host_config.h, which refuses the compilers that nvcc does not support.

A missing or broken Visual Studio is a MachineError: this machine is at fault, and not the project.
"""

import json
import os
import re
import secrets
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build.host_compiler import read_host_config
from cuwheel.catalog.versions import version_starts_with, version_tuple
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Toolkit
from cuwheel.util import process

_MSC_VER_BASE = 1900  # MSVC 14.44 defines _MSC_VER as 1944
_ANY_MSC_VER = range(_MSC_VER_BASE, 10_000)
_MSC_VER_LIMITS = re.compile(r"#if _MSC_VER < (?P<first>\d{4}) \|\| _MSC_VER (?P<operator>>=?) (?P<limit>\d{4})")
_COMPILER_IN_TOOLSET = Path("bin", "Hostx64", "x64", "cl.exe")
_FOLDERS_FROM_COMPILER_TO_STUDIO = 7  # VC/Tools/MSVC/<version>/bin/Hostx64/x64
_HOW_TO_INSTALL = 'add "MSVC ... C++ x64/x86 build tools" and a Windows SDK in the Visual Studio Installer'
# What a developer prompt sets. Left in place, these would make vcvarsall keep parts of that prompt's toolset.
_PROMPT_VARIABLE = re.compile(
    r"INCLUDE|EXTERNAL_INCLUDE|LIB|LIBPATH|PLATFORM|DEVENVDIR|VISUALSTUDIOVERSION|UCRTVERSION"
    r"|(__)?VSCMD_\w+|V[CS]\w*(INSTALLDIR|COMNTOOLS)|VCTOOLS\w+|WINDOWSSDK\w+"
)
# Paths reach the script as variables, so that nothing in them is taken for syntax. The variables come back in a file:
# output goes to the log, and `set` would not write Unicode.
_VCVARS_SCRIPT = """@echo off
call "%CUWHEEL_VCVARSALL%" x64 -vcvars_ver={version}
if errorlevel 1 exit /b 1
"%CUWHEEL_PYTHON%" -I -S -c "import json, os; print(json.dumps(dict(os.environ)))" > "%CUWHEEL_ANSWER%"
"""


@dataclass(frozen=True)
class Toolset:
    """One installed version of MSVC."""

    version: str  # such as 14.44.35207
    studio: Path  # the folder of the Visual Studio that it is part of
    studio_major: int = 0  # 17 for Visual Studio 2022; 0 if unknown
    preview: bool = False

    @property
    def msc_ver(self) -> int:
        """Return the value of the macro _MSC_VER, which nvcc judges it by."""
        return _MSC_VER_BASE + version_tuple(self.version)[1]

    @property
    def compiler(self) -> Path:
        """Return the path of its cl.exe for x64."""
        return self.studio / "VC" / "Tools" / "MSVC" / self.version / _COMPILER_IN_TOOLSET

    def __str__(self) -> str:
        return f"MSVC {self.version}"


def choose(
    toolkit: Toolkit | None, choice: str, env: Mapping[str, str], check_version: bool, studio_major: int = 0
) -> Toolset:
    """Return the developer prompt's toolset if it fits, or else the newest that does.

    `choice` is the value of --host-compiler, and may name a version or a cl.exe. With `studio_major`, the toolset must
    be part of that Visual Studio. Without `check_version`, the toolkit's limits do not count.
    """
    accepted = _ANY_MSC_VER
    if toolkit and check_version:
        accepted = _accepted_versions(toolkit)
    candidates = _find_installed(env)
    is_named = choice not in ("auto", "system")
    if is_named:
        candidates = _matching_choice(choice, candidates)
    if studio_major:
        candidates = [toolset for toolset in candidates if toolset.studio_major == studio_major]
    compiler_of_prompt = Path(env.get("VCTOOLSINSTALLDIR", "")) / _COMPILER_IN_TOOLSET

    def preference(toolset: Toolset) -> tuple[bool, bool, tuple[int, ...]]:
        return toolset.compiler == compiler_of_prompt, not toolset.preview, version_tuple(toolset.version)

    if fitting := [toolset for toolset in candidates if toolset.msc_ver in accepted]:
        return max(fitting, key=preference)
    if not candidates or toolkit is None:
        studio = "Visual Studio"
        if studio_major:
            studio += f" {studio_major}, which the CMake generator names,"
        raise MachineError(f"no {studio} with a C++ compiler was found; {_HOW_TO_INSTALL}")
    limits = f"CUDA {toolkit.version} takes MSVC 14.{accepted[0] - _MSC_VER_BASE} to 14.{accepted[-1] - _MSC_VER_BASE}"
    if is_named:
        raise InputError(f"--host-compiler: {limits}, and {choice} is {_list_versions(candidates)}")
    has = f"this machine has {_list_versions(candidates)}"
    raise MachineError(f"{limits}, and {has}; {_HOW_TO_INSTALL}, in a version that fits")


def activate(toolset: Toolset, base_env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """Return the whole environment of a build. A developer prompt that has this toolset is taken as it is."""
    if _is_active(toolset, base_env):
        env = dict(base_env)
    else:
        env = _run_vcvarsall(toolset, base_env, scratch)
    for name in ("CUDAHOSTCXX", "NVCC_CCBIN"):  # nvcc takes the cl.exe on PATH, and no other
        env.pop(name, None)
    for name in ("CC", "CXX"):  # without these, CMake would take a MinGW gcc on PATH
        if "clang-cl" not in env.get(name, ""):
            env[name] = "cl"
    env |= {"DISTUTILS_USE_SDK": "1", "MSSDK": "1"}  # so that setuptools does not choose again
    # MSVC's PDB server and MSBuild's nodes are killed when this build ends, so no other build may share them.
    env |= {"_MSPDBSRV_ENDPOINT_": secrets.token_hex(8), "MSBUILDDISABLENODEREUSE": "1"}
    # An older nvcc would run vcvars64.bat again, and get the default toolset's headers.
    env["NVCC_APPEND_FLAGS"] = f"{env.get('NVCC_APPEND_FLAGS', '')} --use-local-env".strip()
    return env


def find_studios(env: Mapping[str, str]) -> list[Path]:
    """Return the folder of each Visual Studio that has a C++ compiler."""
    return list(dict.fromkeys(toolset.studio for toolset in _find_installed(env)))


def _accepted_versions(toolkit: Toolkit) -> range:
    """Return the values of _MSC_VER that nvcc's own header lets through."""
    match = _MSC_VER_LIMITS.search(read_host_config(toolkit))
    if match is None:
        return _ANY_MSC_VER
    first_refused = int(match["limit"])
    if match["operator"] == ">":
        first_refused += 1
    return range(int(match["first"]), first_refused)


def _matching_choice(choice: str, installed: list[Toolset]) -> list[Toolset]:
    """Return the toolsets that a version or the path of a cl.exe stands for."""
    if re.fullmatch(r"14(\.[0-9]+){1,2}", choice):
        matching = [toolset for toolset in installed if version_starts_with(toolset.version, choice)]
    else:
        program = Path(shutil.which(choice) or "").absolute()
        known = list(installed)
        if len(program.parents) > _FOLDERS_FROM_COMPILER_TO_STUDIO:  # it may be in a copy that vswhere does not know
            known += _toolsets_in(program.parents[_FOLDERS_FROM_COMPILER_TO_STUDIO])
        matching = [toolset for toolset in known if toolset.compiler == program][:1]
    if not matching:
        has = f"this machine has {_list_versions(installed) or 'none'}"
        raise InputError(f"--host-compiler {choice}: give an MSVC version or its x64 cl.exe; {has}")
    return matching


def _list_versions(toolsets: Sequence[Toolset]) -> str:
    return ", ".join(dict.fromkeys(toolset.version for toolset in toolsets))


def _find_installed(env: Mapping[str, str]) -> list[Toolset]:
    """Return the toolsets that vswhere knows, Build Tools included, and those of the developer prompt's own folder."""
    toolsets = []
    usual_path = Path(env.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    vswhere = str(usual_path) if usual_path.is_file() else shutil.which("vswhere", path=env.get("PATH"))
    if vswhere:
        toolsets += _ask_vswhere(vswhere)
    if folder := env.get("VSINSTALLDIR"):
        studio_version = version_tuple(env.get("VISUALSTUDIOVERSION", "")) or (0,)
        toolsets += _toolsets_in(Path(folder), studio_version[0])
    return toolsets


def _ask_vswhere(vswhere: str) -> list[Toolset]:
    command = [vswhere, "-products", "*", "-prerelease", "-format", "json", "-utf8"]
    outcome = process.run(command, timeout=120, logged=False)
    if outcome.code == 0 and not outcome.output.strip():
        return []
    toolsets = []
    try:
        for studio in json.loads(outcome.output):
            major = version_tuple(studio["installationVersion"])[0]
            toolsets += _toolsets_in(Path(studio["installationPath"]), major, bool(studio.get("isPrerelease")))
    except (ValueError, KeyError, TypeError, IndexError):
        raise MachineError(f"{vswhere} {outcome.ending}, and did not list Visual Studio:\n{outcome.tail(8)}") from None
    return toolsets


def _toolsets_in(studio: Path, studio_major: int = 0, preview: bool = False) -> list[Toolset]:
    """Return the toolsets of one Visual Studio. Skip a folder without a compiler, left by an uninstall."""
    toolsets = []
    for folder in sorted(studio.glob("VC/Tools/MSVC/14.*")):
        toolset = Toolset(folder.name, studio, studio_major, preview)
        if re.fullmatch(r"14(\.[0-9]+)+", folder.name) and toolset.compiler.is_file():
            toolsets.append(toolset)
    return toolsets


def _is_active(toolset: Toolset, env: Mapping[str, str]) -> bool:
    """Return whether the first cl.exe on PATH is this toolset's, and has its headers and libraries set."""
    for folder in filter(None, env.get("PATH", "").split(os.pathsep)):
        compiler = Path(folder, "cl.exe")
        if os.path.isfile(compiler):
            return compiler == toolset.compiler and "INCLUDE" in env and "LIB" in env
    return False


def _without_prompt(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the variables and PATH entries that a developer prompt has set."""
    if "VSCMD_VER" not in env:
        return dict(env)
    cleaned = {name: value for name, value in env.items() if not _PROMPT_VARIABLE.fullmatch(name)}
    folders = env.get("PATH", "").split(os.pathsep)
    cleaned["PATH"] = os.pathsep.join(folder for folder in folders if "\\vc\\tools\\msvc\\" not in folder.lower())
    return cleaned


def _run_vcvarsall(toolset: Toolset, base_env: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """Return the environment that vcvarsall.bat makes for this toolset."""
    vcvarsall = toolset.studio / "VC" / "Auxiliary" / "Build" / "vcvarsall.bat"
    answer_file = scratch / "msvc.json"
    script_arguments = {
        "CUWHEEL_VCVARSALL": str(vcvarsall),
        "CUWHEEL_PYTHON": process.base_python(),
        "CUWHEEL_ANSWER": str(answer_file),
    }
    env = _without_prompt(base_env) | script_arguments | {"VSCMD_SKIP_SENDTELEMETRY": "1"}
    (scratch / "msvc.bat").write_text(_VCVARS_SCRIPT.format(version=toolset.version), "ascii", newline="\r\n")
    command = [env.get("COMSPEC", "cmd"), "/d", "/v:off", "/c", ".\\msvc.bat"]
    outcome = process.run(command, env=env, cwd=scratch, timeout=600)
    new_env: dict[str, str] = {}
    if outcome.code == 0:
        new_env = json.loads(answer_file.read_bytes())
    if not _is_active(toolset, new_env):  # it may report an error, and still exit with 0
        raise MachineError(f"{vcvarsall} did not set up {toolset}:\n{outcome.tail()}")
    if not any(os.path.isfile(os.path.join(folder, "stdio.h")) for folder in new_env["INCLUDE"].split(os.pathsep)):
        raise MachineError(f"{toolset} has no Windows SDK, so nothing can be compiled; {_HOW_TO_INSTALL}")
    return {name: value for name, value in new_env.items() if name not in script_arguments}
