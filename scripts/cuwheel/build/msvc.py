"""On Windows, a toolset of Visual Studio that the toolkit accepts, and the variables under which it runs."""

import json
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog.versions import numbers
from cuwheel.errors import InputError, MachineError
from cuwheel.results import Toolkit
from cuwheel.util import process

_ANY = range(1900, 10_000)
_CURE = 'add "MSVC ... C++ x64/x86 build tools" and a Windows SDK in the Visual Studio Installer'
# What a developer prompt sets. Left in place, these would make vcvarsall keep parts of that prompt's toolset.
_OF_A_PROMPT = re.compile(
    r"INCLUDE|EXTERNAL_INCLUDE|LIB|LIBPATH|PLATFORM|DEVENVDIR|VISUALSTUDIOVERSION|UCRTVERSION"
    r"|(__)?VSCMD_\w+|V[CS]\w*(INSTALLDIR|COMNTOOLS)|VCTOOLS\w+|WINDOWSSDK\w+"
)
# Paths reach the script as variables, so that nothing in them is taken for syntax. The variables come back in a file:
# output goes to the log, and `set` would not write Unicode.
_SCRIPT = """@echo off
call "%CUWHEEL_VCVARSALL%" x64 -vcvars_ver={}
if errorlevel 1 exit /b 1
"%CUWHEEL_PYTHON%" -I -S -c "import json, os; print(json.dumps(dict(os.environ)))" > "%CUWHEEL_ANSWER%"
"""


@dataclass(frozen=True)
class Toolset:
    version: str  # such as 14.44.35207
    studio: Path
    studio_major: int = 0  # 17 for Visual Studio 2022
    preview: bool = False

    @property
    def number(self) -> int:
        """_MSC_VER."""
        return 1900 + numbers(self.version)[1]

    @property
    def compiler(self) -> Path:
        return self.studio / "VC" / "Tools" / "MSVC" / self.version / "bin" / "Hostx64" / "x64" / "cl.exe"

    def __str__(self) -> str:
        return f"MSVC {self.version}"


def choose(
    toolkit: Toolkit | None, choice: str, env: Mapping[str, str], checked: bool, studio_major: int = 0
) -> Toolset:
    """That of the developer prompt if it fits, or else the newest. `choice` may name a version or a cl.exe.

    With `studio_major`, it must be part of that Visual Studio.
    """
    accepted = _accepted(Path(toolkit.root)) if toolkit and checked else _ANY
    found = list(_installed(env))
    named = _named(choice, found)
    offered = [one for one in named or found if studio_major in (0, one.studio_major)]
    active = os.path.join(env.get("VCTOOLSINSTALLDIR", ""), "bin", "Hostx64", "x64", "cl.exe")
    if fitting := [one for one in offered if one.number in accepted]:
        return max(fitting, key=lambda one: (one.compiler == Path(active), not one.preview, numbers(one.version)))
    if not offered or toolkit is None:
        absent = f"Visual Studio {studio_major}, which the CMake generator names," if studio_major else "Visual Studio"
        raise MachineError(f"no {absent} with a C++ compiler was found; {_CURE}")
    limits = f"CUDA {toolkit.version} takes MSVC 14.{accepted[0] - 1900} to 14.{accepted[-1] - 1900}"
    listed = ", ".join(dict.fromkeys(one.version for one in offered))
    if named:
        raise InputError(f"--host-compiler: {limits}, and {choice} is {listed}")
    raise MachineError(f"{limits}, and this machine has {listed}; {_CURE}, in a version that fits")


def _accepted(root: Path) -> range:
    """As nvcc's own header states."""
    header = root / "include" / "crt" / "host_config.h"
    text = header.read_text("utf-8", "replace") if header.is_file() else ""
    match = re.search(r"#if _MSC_VER < (\d{4}) \|\| _MSC_VER >(=?) (\d{4})", text)
    return range(int(match[1]), int(match[3]) + (not match[2])) if match else _ANY


def _named(choice: str, found: list[Toolset]) -> list[Toolset]:
    if choice in ("auto", "system"):
        return []
    if re.fullmatch(r"14(\.[0-9]+){1,2}", choice):
        named = [one for one in found if numbers(one.version)[: len(numbers(choice))] == numbers(choice)]
    else:
        program = Path(shutil.which(choice) or "").absolute()
        beside = _toolsets(program.parents[7]) if len(program.parents) > 7 else ()
        named = [one for one in (*found, *beside) if one.compiler == program][:1]
    if not named:
        listed = ", ".join(dict.fromkeys(one.version for one in found)) or "none"
        raise InputError(f"--host-compiler {choice}: give an MSVC version or its x64 cl.exe; this machine has {listed}")
    return named


def _installed(env: Mapping[str, str]) -> Iterator[Toolset]:
    """Those that vswhere knows, Build Tools included, and those of the developer prompt's own folder."""
    fixed = Path(env.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    if program := fixed if fixed.is_file() else shutil.which("vswhere", path=env.get("PATH")):
        outcome = process.run(
            [program, "-products", "*", "-prerelease", "-format", "json", "-utf8"], timeout=120, logged=False
        )
        try:
            studios = [
                (Path(one["installationPath"]), numbers(one["installationVersion"])[0], bool(one.get("isPrerelease")))
                for one in json.loads(outcome.output.strip() or "[]" * (not outcome.code))
            ]
        except (ValueError, KeyError, TypeError, IndexError):
            raise MachineError(
                f"{program} {outcome.ending}, and did not list Visual Studio:\n{outcome.tail(8)}"
            ) from None
        yield from (toolset for studio in studios for toolset in _toolsets(*studio))
    if folder := env.get("VSINSTALLDIR"):
        yield from _toolsets(Path(folder), next(iter(numbers(env.get("VISUALSTUDIOVERSION", ""))), 0))


def _toolsets(studio: Path, major: int = 0, preview: bool = False) -> list[Toolset]:
    """An uninstalled one leaves its folder behind."""
    versions = (path.name for path in studio.glob("VC/Tools/MSVC/14.*") if re.fullmatch(r"14(\.[0-9]+)+", path.name))
    return [one for version in sorted(versions) if (one := Toolset(version, studio, major, preview)).compiler.is_file()]


def activated(toolset: Toolset, inherited: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The whole environment of a build. A developer prompt that has this toolset is taken as it is."""
    env = dict(inherited) if _is_set_up(toolset, inherited) else _after_vcvarsall(toolset, inherited, scratch)
    for name in ("CUDAHOSTCXX", "NVCC_CCBIN"):  # nvcc takes the cl.exe on PATH, and no other
        env.pop(name, None)
    # Without CC and CXX, CMake would take a MinGW gcc on PATH. The next two keep setuptools from choosing again.
    env |= {name: "cl" for name in ("CC", "CXX") if "clang-cl" not in env.get(name, "")}
    env |= {"DISTUTILS_USE_SDK": "1", "MSSDK": "1"}
    # Servers that outlive a compiler end with this build, so no other build may share them.
    env |= {"_MSPDBSRV_ENDPOINT_": secrets.token_hex(8), "MSBUILDDISABLENODEREUSE": "1"}
    # An older nvcc would run vcvars64.bat again, and get the default toolset's headers.
    return env | {"NVCC_APPEND_FLAGS": f"{env.get('NVCC_APPEND_FLAGS', '')} --use-local-env".strip()}


def _is_set_up(toolset: Toolset, env: Mapping[str, str]) -> bool:
    compilers = (Path(folder, "cl.exe") for folder in env.get("PATH", "").split(os.pathsep) if folder)
    return next(filter(os.path.isfile, compilers), None) == toolset.compiler and "INCLUDE" in env and "LIB" in env


def _after_vcvarsall(toolset: Toolset, inherited: Mapping[str, str], scratch: Path) -> dict[str, str]:
    env = dict(inherited)
    if "VSCMD_VER" in env:
        env = {name: value for name, value in env.items() if not _OF_A_PROMPT.fullmatch(name)}
        kept = (one for one in env.get("PATH", "").split(os.pathsep) if "\\vc\\tools\\msvc\\" not in one.lower())
        env["PATH"] = os.pathsep.join(kept)
    script, answer = toolset.studio / "VC" / "Auxiliary" / "Build" / "vcvarsall.bat", scratch / "msvc.json"
    ours = {"CUWHEEL_VCVARSALL": str(script), "CUWHEEL_PYTHON": process.base_python(), "CUWHEEL_ANSWER": str(answer)}
    (scratch / "msvc.bat").write_text(_SCRIPT.format(toolset.version), "ascii", newline="\r\n")
    shell = [env.get("COMSPEC", "cmd"), "/d", "/v:off", "/c", ".\\msvc.bat"]
    outcome = process.run(shell, env=env | ours | {"VSCMD_SKIP_SENDTELEMETRY": "1"}, cwd=scratch, timeout=600)
    after: dict[str, str] = {} if outcome.code else json.loads(answer.read_bytes())
    if not _is_set_up(toolset, after):  # it may report an error, and still exit with 0
        raise MachineError(f"{script} did not set up {toolset}:\n{outcome.tail()}")
    if not any(os.path.isfile(os.path.join(folder, "stdio.h")) for folder in after["INCLUDE"].split(os.pathsep)):
        raise MachineError(f"{toolset} has no Windows SDK, so nothing can be compiled; {_CURE}")
    return {name: value for name, value in after.items() if name not in ours}
