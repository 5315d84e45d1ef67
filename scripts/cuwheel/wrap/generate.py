"""Compile a wrapper on any host: for Linux with an old glibc, or for Windows with no SDK."""

import contextlib
import hashlib
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from cuwheel.errors import MachineError, StepError
from cuwheel.storage.cache import Cache, digest
from cuwheel.util import process
from cuwheel.util.process import ProcessResult
from cuwheel.wrap.tables import Tables

MACHINES = {"Linux": ("x86_64", "aarch64"), "Windows": ("x86_64",)}
_RUNTIME = Path(__file__).parent / "runtime"
_FLAGS = ("-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-g0", "-ldl", "-Wl,-z,nodelete", "-Wl,-z,defs")
_WINDOWS_FLAGS = ("-target", "x86_64-windows-msvc", "-O2", "-ffreestanding", "-nostdinc", "-funwind-tables", "-c")
_DLL_FLAGS = ("/dll", "/nodefaultlib", "/entry:start", "/def:exports.def", "/brepro", "/release")
_IMPORTED = re.compile(r"^FROM\((\w+)\) [^(]*?(\w+)\(", re.MULTILINE)


def for_linux(tables: Tables, glibc: int, cudart: bytes, cache: Cache) -> tuple[str, bytes]:
    """The wrapper's SONAME and content. The name is unique, as a process holds one library of each SONAME."""
    files = _sources(tables, "linux")
    soname = f"libcuwheel_{digest(files, glibc, hashlib.sha256(cudart).hexdigest())[:12]}.so"
    inputs = [name for name in files if name.endswith((".c", ".S"))]
    with _written(files, cache) as folder:
        if cudart:
            (folder / "libcudart_static.a").write_bytes(cudart)
            inputs += ["libcudart_static.a", "-lpthread", "-lrt"]
        link = (f"-Wl,-soname,{soname}", "-Wl,--version-script=versions.map", "-o", soname)
        command = ["cc", "-target", f"{tables.unit.machine}-linux-gnu.2.{glibc}", *inputs, *_FLAGS, *link]
        outcome = _zig(command, folder, cache)
        if "UnableToSpawnSelf" in outcome.output:  # zig 0.17 cannot start its linker with certain numbers of arguments
            outcome = _zig([*command, "-Wl,-u,cuwheel_bind_all"], folder, cache)
        if absent := re.search(r"undefined symbol: (_*cuda\w+)", outcome.output):
            raise StepError(f"the wheel imports {absent[1]}, which CUDA {tables.unit.major}'s static cudart lacks")
        _check(outcome)
        return soname, (folder / soname).read_bytes()


def for_windows(tables: Tables, cache: Cache) -> tuple[str, bytes]:
    """The same, by zig's clang and linker alone. `zig cc` would first build a C runtime, for minutes."""
    files = _sources(tables, "windows")
    name, imported = f"cuwheel_{digest(files)[:12]}.dll", dict[str, list[str]]()
    for library, function in _IMPORTED.findall(files["system.h"]):
        imported.setdefault(library, []).append(function)
    files["all.c"] = "".join(f'#include "{source}"\n' for source in files if source.endswith(".c"))
    files |= {f"{one}.def": "\n".join([f"LIBRARY {one}.dll", "EXPORTS", *names, ""]) for one, names in imported.items()}
    commands = [
        *(["lld-link", "/lib", "/machine:x64", f"/def:{one}.def", f"/out:{one}.lib"] for one in imported),
        ["clang", *_WINDOWS_FLAGS, "all.c", "-o", "all.obj"],
        ["clang", *_WINDOWS_FLAGS, "x86_64.S", "-o", "stubs.obj"],
        ["lld-link", *_DLL_FLAGS, "all.obj", "stubs.obj", *(f"{one}.lib" for one in imported), f"/out:{name}"],
    ]
    with _written(files, cache) as folder:
        for command in commands:
            _check(_zig(command, folder, cache))
        return name, (folder / name).read_bytes()


def _sources(tables: Tables, system: str) -> dict[str, str]:
    own = _RUNTIME / system
    fixed = [*sorted(_RUNTIME.glob("*.[ch]")), *sorted(own.glob("*.[ch]")), own / f"{tables.unit.machine}.S"]
    return {path.name: path.read_text("utf-8") for path in fixed} | tables.files()


@contextlib.contextmanager
def _written(files: dict[str, str], cache: Cache) -> Iterator[Path]:
    with cache.scratch() as folder:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", newline="\n")
        yield folder


def _zig(arguments: list[str], folder: Path, cache: Cache) -> ProcessResult:
    caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache.root / "zig"), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
    return process.run([sys.executable, "-m", "ziglang", *arguments], env=os.environ | caches, cwd=folder)


def _check(outcome: ProcessResult) -> None:
    if outcome.code:
        raise MachineError(f"the wrapper could not be compiled:\n{outcome.tail()}")
