"""On Linux, a host compiler that the toolkit accepts: the machine's own, or one from conda-forge."""

import contextlib
import logging
import os
import platform
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.catalog.versions import numbers
from cuwheel.config import Settings
from cuwheel.errors import InputError, MachineError
from cuwheel.host import conda_prefixes
from cuwheel.results import Toolkit
from cuwheel.storage.files import atomic_write
from cuwheel.util import process

log = logging.getLogger(__name__)
_SYSROOT = (2, 28)
_OLDEST_GCC = 7  # the first with C++17, which CUDA 13's headers and most projects need
# conda's libstdc++ is newer than a user's may be, so it goes into the binary, and stays hidden there.
_STATIC = ("-static-libstdc++", "-static-libgcc", "-Wl,--exclude-libs,libstdc++.a:libgcc.a:libgcc_eh.a")
_BINUTILS = ("ar", "as", "ld", "nm", "objcopy", "objdump", "ranlib", "readelf", "strip")


@dataclass(frozen=True)
class Compiler:
    description: str
    variables: dict[str, str] = field(default_factory=dict)  # none if it is the one that a build would take anyway
    folder: Path | None = None  # to put first on PATH, for a build that calls plain nvcc or g++


@contextlib.contextmanager
def chosen(
    toolkit: Toolkit | None, glibc: tuple[int, ...] | None, settings: Settings, scratch: Path
) -> Iterator[Compiler]:
    """With `glibc`, it must link against that version or an older one."""
    limits = _limits(Path(toolkit.root)) if toolkit and is_checked() else {}
    choice = settings.host_compiler
    too_new = glibc is not None and numbers(platform.libc_ver()[1]) > glibc
    words = (os.environ.get("CUDAHOSTCXX") or os.environ.get("CXX") or "").split()
    usual = next((word for word in words if not word.startswith("-") and not word.endswith("ccache")), "g++")
    if choice not in ("auto", "system", "conda"):
        yield _named(choice, limits, toolkit, scratch)
        return
    problem = (
        f"this machine's glibc is newer than {'.'.join(map(str, glibc))}"
        if too_new and glibc and choice == "auto"
        else ""
    )
    if choice != "conda" and not problem:
        name, problem = _judge(usual, limits, toolkit)
        others = (f"g++-{version}" for version in range(limits.get("gcc", 0), _OLDEST_GCC - 1, -1))
        if not problem:
            alone = usual != "g++" and _judge("g++", limits, toolkit)[1]  # nvcc would still take that one
            yield _named(usual, limits, toolkit, scratch) if alone else Compiler(name)
            return
        if other := next((one for one in others if not _judge(one, limits, toolkit)[1]), None):
            yield _named(other, limits, toolkit, scratch)
            return
        if choice == "system":
            raise MachineError(f"{problem}; install a compiler that fits, or leave out --host-compiler system")
    log.info("taking a compiler from conda-forge%s", f", as {problem}" if problem else "")
    with _from_conda(limits.get("gcc"), glibc or _SYSROOT, settings, scratch, problem) as compiler:
        yield compiler


def is_checked() -> bool:
    """Whether nvcc will insist on a compiler that it knows."""
    names = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "CUDAFLAGS")
    return not any("-allow-unsupported-compiler" in os.environ.get(name, "") for name in names)


def _limits(root: Path) -> dict[str, int]:
    """The newest version of each compiler that this nvcc takes, as its own header states."""
    header = root / "include" / "crt" / "host_config.h"
    text = header.read_text("utf-8", "replace") if header.is_file() else ""
    gcc, clang = re.search(r"#if __GNUC__ > (\d+)", text), re.search(r"#if \(__clang_major__ >= (\d+)", text)
    return ({"gcc": int(gcc[1])} if gcc else {}) | ({"clang": int(clang[1]) - 1} if clang else {})


def _judge(program: str, limits: Mapping[str, int], toolkit: Toolkit | None) -> tuple[str, str]:
    """Its name and version, and what is wrong with it."""
    if shutil.which(program) is None:
        return program, f"the C++ compiler {program} is not installed"
    outcome = process.run([program, "-x", "c++", "-dM", "-E", os.devnull], timeout=120, logged=False)
    found = (
        (kind, re.search(rf"#define {macro} (\d+)", outcome.output))
        for kind, macro in (("clang", "__clang_major__"), ("gcc", "__GNUC__"))
    )
    kind, version = next(((kind, int(match[1])) for kind, match in found if match), ("", 0))
    if outcome.code or not kind:
        return program, f"{program} cannot compile C++"
    name = f"{kind} {version}"
    if toolkit and version > limits.get(kind, version):
        return name, f"{program} is {name}, and CUDA {toolkit.version} takes {kind} up to {limits[kind]}"
    return name, f"{program} is {name}, which is too old" if kind == "gcc" and version < _OLDEST_GCC - 1 else ""


def _named(program: str, limits: Mapping[str, int], toolkit: Toolkit | None, scratch: Path) -> Compiler:
    name, problem = _judge(program, limits, toolkit)
    if problem:
        raise InputError(f"--host-compiler: {problem}")
    cxx = Path(shutil.which(program) or program).absolute()
    cc = cxx.with_name(cxx.name.replace("clang++", "clang").replace("g++", "gcc").replace("c++", "cc"))
    return _shims(name, [str(cc)] if cc != cxx and cc.exists() else [str(cxx), "-x", "c"], [str(cxx)], scratch)


def _shims(description: str, cc: list[str], cxx: list[str], scratch: Path) -> Compiler:
    """Scripts under the usual names, since nvcc itself looks for `gcc` on PATH."""
    folder = scratch / "compiler"
    folder.mkdir(exist_ok=True)
    for names, command in ((("gcc", "cc"), cc), (("g++", "c++"), cxx)):
        for name in names:
            (folder / name).write_text(f'#!/bin/sh\nexec {shlex.join(command)} "$@"\n', "utf-8")
            (folder / name).chmod(0o755)
    variables = {"CC": str(folder / "gcc"), **dict.fromkeys(("CXX", "CUDAHOSTCXX", "NVCC_CCBIN"), str(folder / "g++"))}
    return Compiler(description, variables, folder)


@contextlib.contextmanager
def _from_conda(
    newest: int | None, glibc: tuple[int, ...], settings: Settings, scratch: Path, problem: str
) -> Iterator[Compiler]:
    machine = platform.machine()
    subdir = "linux-64" if machine == "x86_64" else f"linux-{machine}"
    specs = [
        f"gxx_impl_{subdir}" + (f" <{newest + 1}" if newest else ""),
        f"sysroot_{subdir} <={'.'.join(map(str, glibc))}",
    ]
    with contextlib.ExitStack() as stack:
        try:
            prefix = stack.enter_context(conda_prefixes.installed(specs, settings.index_options, _drop_rpath))
        except MachineError as error:
            raise MachineError(
                f"{problem + ', and ' * bool(problem)}conda-forge's compiler cannot be had: {error}"
            ) from None
        tools = f"{prefix}/bin/{machine}-conda-linux-gnu"
        flags = [*_STATIC, "-idirafter", str(_python_headers(scratch))]
        version = process.run([f"{tools}-g++", "-dumpversion"], logged=False).output.strip().partition(".")[0]
        compiler = _shims(f"conda-forge's gcc {version}", [f"{tools}-gcc", *flags], [f"{tools}-g++", *flags], scratch)
        for name in _BINUTILS:
            (scratch / "compiler" / name).symlink_to(f"{tools}-{name}")
        yield compiler


def _drop_rpath(prefix: Path) -> bool:
    """Stop conda's gcc from giving every binary a search path into its own folder. Return whether it did so.

    The path is not quoted, so a space in it would also break every link.
    """
    changed = False
    for specs in prefix.glob("lib/gcc/*/*/specs"):
        text, count = re.subn(r"-rpath +[^%{}\n]*/" + re.escape(prefix.name) + r"/lib\b", "", specs.read_text("utf-8"))
        if count:
            with atomic_write(specs) as stream:  # the old file is linked with the package's own copy
                stream.write(text.encode())
            changed = True
    return changed


def _python_headers(scratch: Path) -> Path:
    """Debian keeps pyconfig.h under /usr/include/<machine>, which a sysroot hides."""
    folder = scratch / "headers"
    for headers in Path("/usr/include").glob("*-linux-gnu/python3*"):
        (folder / headers.parent.name).mkdir(parents=True, exist_ok=True)
        (folder / headers.parent.name / headers.name).symlink_to(headers)
    return folder
