"""Compile a wrapper with zig, on any host: for Linux with an old glibc, or for Windows with no SDK.

A wrapper is the small library that `cuwheel wrap` adds to a wheel, which opens CUDA's libraries at the first call. Its
sources are the fixed files in `runtime/`, and the files that generated_sources.py writes for the wheel. Its file name
holds a hash of all its inputs, since a process loads only one library of each name.

`GeneratedSources` holds those generated files. Its `spec` describes the wrapper: `machine` is the CPU, and `major` is
the CUDA major version of the wheel's build.

A StepError blames the wheel's imports for a failed compilation, and a MachineError blames this machine's tools.
"""

import base64
import contextlib
import hashlib
import importlib.metadata
import os
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from cuwheel.catalog import platforms
from cuwheel.errors import MachineError, StepError
from cuwheel.storage.cache import Cache, make_cache_key
from cuwheel.util import process
from cuwheel.util.process import ProcessResult
from cuwheel.wrap import zig_cache
from cuwheel.wrap.generated_sources import BIND_ALL_SYMBOL, GeneratedSources
from cuwheel.wrap.private_cudart import STATIC_ARCHIVE

SUPPORTED_MACHINES = {"Linux": ("x86_64", "aarch64"), "Windows": ("x86_64",)}

_RUNTIME_FOLDER = Path(__file__).parent / "runtime"
_WRAPPERS_BUCKET = "wrappers-1"  # a folder of the cache; the number is the version of its format
_HASH_LENGTH = 12
_DEFAULT_GLIBC_MINOR = 17  # of manylinux2014. No aarch64 system is older.

_LINUX_FLAGS = (
    "-O2",
    "-shared",
    "-fPIC",
    "-fvisibility=hidden",
    "-s",
    "-g0",
    "-ldl",
    "-Wl,-z,nodelete",  # never unload it
    "-Wl,-z,defs",  # refuse undefined symbols
)
_WINDOWS_COMPILER_FLAGS = ("-target", "x86_64-windows-msvc", "-O2", "-ffreestanding", "-nostdinc", "-funwind-tables")
_WINDOWS_LINKER_FLAGS = ("/dll", "/nodefaultlib", "/entry:DllMain", "/def:exports.def", "/brepro", "/release")

_UNDEFINED_CUDART_SYMBOL = re.compile(r"undefined symbol: (_*cuda\w+)")
# A line of runtime/windows/system.h, such as `FROM(KERNEL32) int CloseHandle(void *handle);`.
_SYSTEM_IMPORT = re.compile(r"^FROM\((?P<dll>\w+)\) [^(]*?(?P<function>\w+)\(", re.MULTILINE)


class CompiledWrapper(NamedTuple):
    """A wrapper's file name, which is also its SONAME, and its content."""

    name: str
    content: bytes


def compile_for_linux(
    generated: GeneratedSources, platform_tags: Iterable[str], static_cudart: bytes, cache: Cache
) -> CompiledWrapper:
    """Compile a wrapper for a wheel with these platform tags, or take it from the cache.

    `static_cudart` is the content of CUDA's static runtime library, to link into the wrapper, or is empty.
    """
    spec = generated.spec
    sources = _gather_sources(generated, "linux")
    glibc_minor = _choose_glibc_minor(spec.machine, platform_tags)
    inputs_hash = make_cache_key(sources, glibc_minor, hashlib.sha256(static_cudart).hexdigest())
    soname = f"libcuwheel_{inputs_hash[:_HASH_LENGTH]}.so"

    command = ["cc", "-target", f"{spec.machine}-linux-gnu.2.{glibc_minor}"]
    command += [name for name in sources if name.endswith((".c", ".S"))]
    if static_cudart:
        command += [STATIC_ARCHIVE, "-lpthread", "-lrt"]
    command += [*_LINUX_FLAGS, f"-Wl,-soname,{soname}", "-Wl,--version-script=versions.map", "-o", soname]

    key = make_cache_key(inputs_hash, command, _zig_version())
    if cached := cache.get(_WRAPPERS_BUCKET, key, str):
        return CompiledWrapper(soname, base64.b64decode(cached))
    with _folder_with(sources, cache) as folder:
        if static_cudart:
            (folder / STATIC_ARCHIVE).write_bytes(static_cudart)
        # This empties zig's cache if it is damaged, and tries again with an empty one if the link fails.
        finished = zig_cache.run_with_sound_cache(cache, lambda: _link_for_linux(command, spec.major, folder, cache))
        _raise_if_failed(finished)
        content = (folder / soname).read_bytes()
    cache.put(_WRAPPERS_BUCKET, key, base64.b64encode(content).decode())
    return CompiledWrapper(soname, content)


def _zig_version() -> str:
    try:
        return importlib.metadata.version("ziglang")
    except importlib.metadata.PackageNotFoundError:  # running it will report that
        return ""


def _link_for_linux(command: list[str], major: int, folder: Path, cache: Cache) -> ProcessResult:
    """Run `zig cc`. Raise StepError if it is the wheel's fault that this fails."""
    finished = _run_zig(command, folder, cache)
    if "UnableToSpawnSelf" in finished.output:
        # zig 0.17 cannot start its linker with certain numbers of arguments, so add a harmless one.
        # BIND_ALL_SYMBOL names a function that every wrapper defines anyway.
        finished = _run_zig([*command, f"-Wl,-u,{BIND_ALL_SYMBOL}"], folder, cache)
    if undefined := _UNDEFINED_CUDART_SYMBOL.search(finished.output):
        raise StepError(f"the wheel imports {undefined[1]}, which CUDA {major}'s static cudart lacks")
    return finished


def compile_for_windows(generated: GeneratedSources, cache: Cache) -> CompiledWrapper:
    """Compile a wrapper DLL with zig's clang and linker alone. `zig cc` would first build a C runtime, for minutes."""
    sources = _gather_sources(generated, "windows")
    dll_name = f"cuwheel_{make_cache_key(sources)[:_HASH_LENGTH]}.dll"
    sources["all.c"] = "".join(f'#include "{name}"\n' for name in sources if name.endswith(".c"))

    commands = []
    import_libraries = []
    for dll, functions in _find_system_imports(sources["system.h"]).items():
        sources[f"{dll}.def"] = "\n".join([f"LIBRARY {dll}.dll", "EXPORTS", *functions, ""])
        commands.append(["lld-link", "/lib", "/machine:x64", f"/def:{dll}.def", f"/out:{dll}.lib"])
        import_libraries.append(f"{dll}.lib")
    commands += [
        ["clang", *_WINDOWS_COMPILER_FLAGS, "-c", "all.c", "-o", "all.obj"],
        ["clang", *_WINDOWS_COMPILER_FLAGS, "-c", "x86_64.S", "-o", "trampolines.obj"],
        ["lld-link", *_WINDOWS_LINKER_FLAGS, "all.obj", "trampolines.obj", *import_libraries, f"/out:{dll_name}"],
    ]

    with _folder_with(sources, cache) as folder:
        for command in commands:
            _raise_if_failed(_run_zig(command, folder, cache))
        return CompiledWrapper(dll_name, (folder / dll_name).read_bytes())


def _choose_glibc_minor(machine: str, platform_tags: Iterable[str]) -> int:
    """Return the N of the glibc 2.N to link against, which is no newer than the wheel's tags promise."""
    oldest = _DEFAULT_GLIBC_MINOR
    if machine == "x86_64":
        for tag in platform_tags:
            promised = platforms.promised_glibc(tag)
            if promised:
                oldest = min(oldest, promised[1])
    return oldest


def _gather_sources(generated: GeneratedSources, system: str) -> dict[str, str]:
    """Return the text of each source file by its name. `system` is the runtime's folder for the operating system."""
    system_folder = _RUNTIME_FOLDER / system
    paths = sorted(_RUNTIME_FOLDER.glob("*.[ch]"))
    paths += sorted(system_folder.glob("*.[ch]"))
    paths.append(system_folder / f"{generated.spec.machine}.S")
    return {path.name: path.read_text("utf-8") for path in paths} | generated.files()


def _find_system_imports(header: str) -> dict[str, list[str]]:
    """Return the functions that the runtime's header declares for each of Windows' DLLs."""
    functions_by_dll: dict[str, list[str]] = {}
    for match in _SYSTEM_IMPORT.finditer(header):
        functions_by_dll.setdefault(match["dll"], []).append(match["function"])
    return functions_by_dll


@contextlib.contextmanager
def _folder_with(files: dict[str, str], cache: Cache) -> Iterator[Path]:
    """Provide a scratch folder that holds these files."""
    with cache.scratch() as folder:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8", newline="\n")
        yield folder


def _run_zig(arguments: list[str], folder: Path, cache: Cache) -> ProcessResult:
    zig_caches = {"ZIG_GLOBAL_CACHE_DIR": str(zig_cache.folder_in(cache)), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
    return process.run([sys.executable, "-m", "ziglang", *arguments], env=os.environ | zig_caches, cwd=folder)


def _raise_if_failed(finished: ProcessResult) -> None:
    if finished.code:
        raise MachineError(f"the wrapper could not be compiled:\n{finished.tail()}")
