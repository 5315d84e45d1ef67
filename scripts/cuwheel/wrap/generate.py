"""Generate and compile the wrapper for one family of libraries."""

import os
import shutil
import sys
from pathlib import Path

from cuwheel import process
from cuwheel.cache import Cache, digest
from cuwheel.catalog import libraries, table
from cuwheel.errors import MachineError
from cuwheel.wrap.imports import Family

_HERE = Path(__file__).parent
_SOURCES = ("runtime.c", "x86_64.S")
# Zig links against an old glibc, so the wrapper never raises the wheel's floor.
_FLAGS = ("-target", "x86_64-linux-gnu.2.17", "-O2", "-shared", "-fPIC", "-fvisibility=hidden", "-s", "-g0", "-ldl")


def generate(family: Family, project: str, cache: Cache) -> tuple[str, bytes]:
    """The wrapper's SONAME and content. The name is unique, as a process holds one library of each SONAME."""
    files = {
        "tables.h": _tables(family, project),
        "functions.inc": _trampolines(family),
        "versions.map": _versions(family),
    }
    soname = f"libcuwheel_{digest(files, [(_HERE / name).read_text('utf-8') for name in _SOURCES])[:12]}.so"
    with cache.scratch() as folder:
        for name, text in files.items():
            (folder / name).write_text(text, "utf-8")
        for name in _SOURCES:
            shutil.copyfile(_HERE / name, folder / name)
        link = (f"-Wl,-soname,{soname}", "-Wl,--version-script=versions.map", "-Wl,-z,nodelete", "-o", soname)
        caches = {"ZIG_GLOBAL_CACHE_DIR": str(cache.root / "zig"), "ZIG_LOCAL_CACHE_DIR": str(folder / "cache")}
        outcome = process.run(
            [sys.executable, "-m", "ziglang", "cc", *_SOURCES, *_FLAGS, *link], env=os.environ | caches, cwd=folder
        )
        if outcome.code:
            raise MachineError(f"the wrapper could not be compiled:\n{outcome.tail()}")
        return soname, (folder / soname).read_bytes()


def _quoted(text: str) -> str:
    """A C string. Anything but plain characters is written in octal."""
    return (
        '"'
        + "".join(
            chr(b) if chr(b).isascii() and (chr(b).isalnum() or chr(b) in "._-/ =*'") else f"\\{b:03o}"
            for b in text.encode()
        )
        + '"'
    )


def _tables(family: Family, project: str) -> str:
    facts, component = table("wrapping")[family.component.name], family.component
    suffixed = family.major < libraries.FIRST_WITHOUT_SUFFIX
    fallbacks = dict.fromkeys(facts["returns_text"], "return_text") | dict.fromkeys(
        facts["returns_number"], "return_zero"
    )
    rows = (
        f"    {{{_quoted(f.name)}, {family.sonames.index(f.library)}, (void"
        f" *){fallbacks.get(f.name, 'return_status')}}},"
        for f in family.functions
    )
    package = component.package(family.major)
    lines = [
        f"#define PROJECT {_quoted(project)}",
        f"#define PACKAGE {_quoted(package if suffixed else repr(f'{package}=={family.major}.*'))}",
        f"#define PIP_FOLDER {_quoted(f'nvidia/{component.name}/lib' if suffixed else f'nvidia/cu{family.major}/lib')}",
        f"#define FAILURE_STATUS {facts['status']}",
        f"static const char *const libraries[] = {{{', '.join(map(_quoted, family.sonames))}}};",
        "static const struct function functions[] = {",
        *rows,
        "};",
    ]
    return "\n".join(lines) + "\n"


def _trampolines(family: Family) -> str:
    return "".join(f"trampoline {function.name}, {number}\n" for number, function in enumerate(family.functions))


def _versions(family: Family) -> str:
    """Imports keep their symbol versions, or any library in the global scope could capture them."""
    names: dict[str, list[str]] = {version: [] for version in family.versions}
    for function in family.functions:
        names.setdefault(function.version, []).append(f"{function.name};")
    nodes = [f"{version} {{ {'global: ' * bool(symbols)}{' '.join(symbols)} }};" for version, symbols in names.items()]
    return "\n".join([*nodes, "CUWHEEL_1 { global: cuwheel_bind_all; local: *; };"]) + "\n"
