"""Generate random graphs of real ELF libraries, on which to compare ld.so with cuwheel's simulation of it.

A case has a few libraries, each named by a letter: `libp.so` exports `p0` and `p1`. Each has copies in several folders,
which differ in their exports, needs and search paths. The case then makes a few dlopen calls. A seed decides all of it,
so a change to the order of the random draws changes what each seed stands for.
"""

import enum
import os
import random
import struct
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from cuwheel.binary.elf.constants import DT_RUNPATH, PT_DYNAMIC
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.source import ByteSource
from tests.support.kit import run_checked

_FOLDERS = ("a", "b", "a/deep", "c", "global")  # each case picks some of them for LD_LIBRARY_PATH
_DT_AUDIT = 0x6FFFFEFC
_DYNAMIC_ENTRY_SIZE = 16
_E_MACHINE_OFFSET = 18
_EM_AARCH64 = 183
# For each dlopen call on its command line, this prints the error and then the mapped files, with tabs between.
_DLOPEN_PROGRAM = r"""
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
static int show(struct dl_phdr_info *info, size_t size, void *data) { printf("\t%s", info->dlpi_name); return 0; }
int main(int count, char **words) {  /* triples: the file whose code calls dlopen or "", a name, and a mode */
    for (int i = 1; i < count; i += 3) {
        void *(*opener)(const char *, int) = dlopen, *caller = *words[i] ? dlopen(words[i], RTLD_NOW | RTLD_NOLOAD) : 0;
        if (caller) opener = dlsym(caller, "open_from_here");
        dlerror();
        void *handle = opener(words[i + 1], RTLD_NOW | (strcmp(words[i + 2], "global") ? 0 : RTLD_GLOBAL));
        printf("%s", handle ? "" : dlerror());
        dl_iterate_phdr(show, 0);
        puts("");
        fflush(stdout);
    }
}
"""


class _Export(NamedTuple):
    symbol: str
    version: str = ""
    hidden: bool = False  # `symbol@version` rather than the default, `symbol@@version`


class _Import(NamedTuple):
    symbol: str
    weak: bool


class _Interface(NamedTuple):
    """What a library offers to those that link it."""

    soname: str
    exports: tuple[_Export, ...]


class _SearchTags(enum.Enum):
    """The search paths that a library has."""

    NONE = enum.auto()
    RPATH = enum.auto()
    RUNPATH = enum.auto()
    BOTH = enum.auto()


class _DlopenCall(NamedTuple):
    caller: str  # the path of the library whose code makes it, or "" for the program
    name: str  # a path or a bare name
    mode: str  # "local" or "global"


@dataclass
class _Case:
    files: list[Path]
    library_path: list[str]  # LD_LIBRARY_PATH
    calls: list[_DlopenCall]


class Linker:
    """Makes libraries from assembly in a scratch folder, and the program that opens them."""

    def __init__(self, folder):
        self._folder = folder
        self._stubs = {}
        self.dlopen_program = folder / "driver"
        (folder / "driver.c").write_text(_DLOPEN_PROGRAM)
        run_checked("gcc", folder / "driver.c", "-o", self.dlopen_program, "-ldl")

    def link(self, interface, output, imports=(), needs=(), flags=(), calls_dlopen=False):
        """Write a library. `needs` are the interfaces of the libraries that it is linked against."""
        arguments = [self._make_stub(need) for need in needs]
        arguments += flags
        if interface.soname:
            arguments = ["-soname", interface.soname, *arguments]
        if versions := sorted({export.version for export in interface.exports if export.version}):
            version_script = self._folder / "x.map"
            version_script.write_text("".join(f"{version} {{}};" for version in versions))
            arguments.append(f"--version-script={version_script}")
        object_file = self._folder / "x.o"
        run_checked("as", "-o", object_file, input=_write_assembly(interface.exports, imports, calls_dlopen))
        run_checked("ld", "-shared", "-z", "noexecstack", "-o", output, object_file, *arguments)

    def _make_stub(self, interface):
        """Return the path of a library as it was when others were linked against it."""
        if interface not in self._stubs:
            self._stubs[interface] = self._folder / f"stub{len(self._stubs) + 1}.so"
            self.link(interface, self._stubs[interface])
        return self._stubs[interface]


def _write_assembly(exports, imports, calls_dlopen):
    lines = [".text", ".globl open_from_here", "open_from_here: push %rax"]
    if calls_dlopen:
        lines.append("call dlopen@PLT")
    lines += ["pop %rdx", "ret"]
    for number, export in enumerate(exports):
        label = f"{export.symbol}_{number}" if export.version else export.symbol
        lines += [f".globl {label}", f".type {label}, @function", f"{label}: ret"]
        if export.version:
            separator = "@" if export.hidden else "@@"
            lines.append(f".symver {label}, {export.symbol}{separator}{export.version}")
    lines.append(".data")
    for imported in imports:
        if imported.weak:
            lines.append(f".weak {imported.symbol}")
        lines.append(f".quad {imported.symbol}")
    return "\n".join(lines) + "\n"


class CaseGenerator:
    """Draws one case, and links its libraries under `root`."""

    def __init__(self, seed, linker, root):
        self._random = random.Random(seed)
        self._linker = linker
        self._root = root
        self._letters = "pqrstu"[: self._random.randint(2, 6)]
        # What each library looked like when the others were linked against it.
        self._interfaces = {}
        for letter in self._letters:
            self._interfaces[letter] = _Interface(f"lib{letter}.so", self._draw_complete_exports(letter))

    def generate(self):
        """Write the libraries, and return the case."""
        loadable = []
        for position, letter in enumerate(self._letters):
            copy_count = self._random.choice([1, 2, 2, 3])
            for folder in self._random.sample(_FOLDERS, copy_count):
                path = self._write_copy(letter, folder)
                if self._chance(0.04) and position > 1:
                    _mark_as_aarch64(path)  # the loader must pass over this copy
                else:
                    loadable.append(path)
        folders = self._random.choice([[], ["global"], ["global", "c"], ["c", "b", "a"]])
        library_path = [str(self._root / folder) for folder in folders]
        return _Case(sorted(self._root.rglob("*.so")), library_path, self._draw_calls(loadable))

    def _chance(self, probability):
        return self._random.random() < probability

    def _draw_versions(self, letter):
        """Return none, one or two names of symbol versions."""
        count = self._random.choice([0, 0, 1, 2])
        return [f"{letter.upper()}_{number + 1}" for number in range(count)]

    def _draw_complete_exports(self, letter):
        versions = self._draw_versions(letter) or [""]
        return (_Export(f"{letter}0", versions[0]), _Export(f"{letter}1", versions[-1]))

    def _draw_changed_exports(self, letter):
        """Return the exports of another release, which may lack a symbol or have it in another version."""
        versions = self._draw_versions(letter)
        symbols = [symbol for symbol in (f"{letter}0", f"{letter}1") if self._chance(0.9)]
        if not versions:
            return tuple(_Export(symbol) for symbol in symbols)
        exports = []
        for symbol in symbols:
            version = self._random.choice([*versions * 3, ""])
            exports.append(_Export(symbol, version, hidden=bool(version) and self._chance(0.2)))
        return tuple(exports)

    def _write_copy(self, letter, folder):
        """Link one copy of a library, and return its path."""
        path = self._root / folder / f"lib{letter}.so"
        path.parent.mkdir(parents=True, exist_ok=True)
        interface = self._draw_interface(letter)
        needed_letters = self._draw_needs(letter)
        needs = [self._interfaces[needed] for needed in needed_letters]
        if needs and self._chance(0.05) and not any(export.version for export in needs[0].exports):
            needs[0] = needs[0]._replace(soname=f"$ORIGIN/{needs[0].soname}")  # a DT_NEEDED that is a path
        imports = self._draw_imports(letter, needed_letters)

        tags = self._random.choice(
            [_SearchTags.NONE, *[_SearchTags.RPATH] * 3, *[_SearchTags.RUNPATH] * 2, _SearchTags.BOTH]
        )
        flags = self._draw_search_path_flags(tags, folder)
        flags.append(f"--hash-style={self._random.choice(['gnu', 'gnu', 'sysv'])}")
        self._linker.link(interface, path, imports, needs, flags, calls_dlopen=True)
        if tags is _SearchTags.BOTH:
            _retag_audit_as_runpath(path)
        return path

    def _draw_interface(self, letter):
        exports = self._interfaces[letter].exports if self._chance(0.7) else self._draw_changed_exports(letter)
        other_letter = self._random.choice(self._letters.replace(letter, ""))
        if self._chance(0.1):  # it also defines another library's symbol
            exports += (_Export(f"{other_letter}1"),)
        any_soname = f"lib{self._random.choice(self._letters)}.so"
        soname = self._random.choice([*[f"lib{letter}.so"] * 8, "", any_soname])
        return _Interface(soname, exports)

    def _draw_needs(self, letter):
        """Return the letters of the libraries that `letter` needs. Most are later letters, so cycles are rare."""
        earlier, _, later = self._letters.partition(letter)
        candidates = later if self._chance(0.85) else earlier + later
        count = min(len(candidates), self._random.choice([0, 1, 1, 2, 3]))
        return self._random.sample(candidates, count)

    def _draw_imports(self, letter, needed_letters):
        """Return symbols of the needed libraries and, rarely, of one that is not linked."""
        used_letters = [
            other for other in self._letters if other in needed_letters or (other != letter and self._chance(0.04))
        ]
        imports = []
        for other in used_letters:
            for symbol in (f"{other}0", f"{other}1"):
                if self._chance(0.7):
                    imports.append(_Import(symbol, weak=self._chance(0.15)))
        return imports

    def _draw_search_path_flags(self, tags, folder):
        first_path = self._draw_search_path(folder)
        second_path = self._draw_search_path(folder)
        if tags is _SearchTags.NONE:
            return []
        if tags is _SearchTags.RUNPATH:
            return ["-rpath", first_path, "--enable-new-dtags"]
        flags = ["-rpath", first_path, "--disable-new-dtags"]
        if tags is _SearchTags.BOTH:
            flags += ["--audit", second_path]  # becomes the DT_RUNPATH after linking
        return flags

    def _draw_search_path(self, folder):
        entry_count = self._random.randint(1, 5)
        return ":".join(self._draw_search_entry(folder) for _ in range(entry_count))

    def _draw_search_entry(self, folder):
        """Return a search path entry from `folder` to a random folder. Some spellings are wrong on purpose."""
        target = self._root / self._random.choice(_FOLDERS)
        relative = os.path.relpath(target, self._root / folder)
        usual = [f"$ORIGIN/{relative}"] * 5
        unusual = [f"${{ORIGIN}}/{relative}/", str(target), f"$ORIGIN/absent/../{relative}", f"$ORIGIN/../{relative}"]
        return self._random.choice([*usual, *unusual])

    def _draw_calls(self, loadable):
        calls = []
        for _ in range(self._random.randint(1, 4)):
            if self._chance(0.3):  # by a bare name, from a library that was opened earlier if there is one
                opened_paths = [call.name for call in calls if "/" in call.name]
                caller = self._random.choice(opened_paths or [""])
                name = f"lib{self._random.choice(self._letters)}.so"
            else:
                caller = ""
                name = str(self._random.choice(loadable))
            calls.append(_DlopenCall(caller, name, mode=self._random.choice(["local", "local", "global"])))
        return calls


def _mark_as_aarch64(path):
    with path.open("r+b") as stream:
        stream.seek(_E_MACHINE_OFFSET)
        stream.write(struct.pack("<H", _EM_AARCH64))


def _retag_audit_as_runpath(path):
    """Turn a library's DT_AUDIT entry into a DT_RUNPATH. No linker writes both DT_RPATH and DT_RUNPATH."""
    with path.open("r+b") as stream:
        layout = ElfLayout(ByteSource(stream))
        slot = [tag for tag, _ in layout.dynamic].index(_DT_AUDIT)
        stream.seek(layout.segment(PT_DYNAMIC).offset + _DYNAMIC_ENTRY_SIZE * slot)
        stream.write(struct.pack("<q", DT_RUNPATH))
