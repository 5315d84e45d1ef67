"""Random graphs of libraries, linked for real, and what ld.so and the model each make of them."""

import functools
import os
import random
import re
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

from cuwheel.binary import elf
from cuwheel.binary.layout import DT_RUNPATH, PT_DYNAMIC, Layout
from cuwheel.binary.source import Source
from cuwheel.loader.glibc import Glibc
from cuwheel.loader.process import NO_SYMBOL, NO_VERSION, NOT_FOUND, Machine
from cuwheel.loader.site import File, Site
from tests.support.kit import sh

FOLDERS = ("a", "b", "a/deep", "c", "global")
DT_AUDIT = 0x6FFFFEFC
DRIVER = r"""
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


@dataclass(frozen=True)
class Interface:
    """A library's name and exports: (symbol, version, hidden)."""

    soname: str
    exports: tuple


class Builder:
    def __init__(self, folder):
        self.folder, self.count = folder, 0
        (folder / "driver.c").write_text(DRIVER)
        sh("gcc", folder / "driver.c", "-o", folder / "driver", "-ldl")

    def link(self, interface, output, imports=(), stubs=(), flags=(), opens=False):
        lines = [
            ".text",
            ".globl open_from_here",
            "open_from_here: push %rax",
            *(["call dlopen@PLT"] * opens),
            "pop %rdx",
            "ret",
        ]
        for number, (symbol, version, hidden) in enumerate(interface.exports):
            name = f"{symbol}_{number}" if version else symbol
            lines += [f".globl {name}", f".type {name}, @function", f"{name}: ret"]
            lines += [f".symver {name}, {symbol}{'@' if hidden else '@@'}{version}"] * bool(version)
        lines += [".data", *(f"{f'.weak {symbol};' * weak} .quad {symbol}" for symbol, weak in imports), ""]
        sh("as", "-o", self.folder / "x.o", input="\n".join(lines))
        if versions := sorted({version for _, version, _ in interface.exports if version}):
            (self.folder / "x.map").write_text("".join(f"{version} {{}};" for version in versions))
            flags = (*flags, f"--version-script={self.folder / 'x.map'}")
        soname = ["-soname", interface.soname] if interface.soname else []
        sh("ld", "-shared", "-z", "noexecstack", "-o", output, self.folder / "x.o", *soname, *stubs, *flags)

    @functools.cache  # noqa: B019
    def stub(self, interface):
        """The library as it was when others were linked against it."""
        self.count += 1
        self.link(interface, path := self.folder / f"stub{self.count}.so")
        return path


def _exports(rng, letter, complete):
    style = rng.choice(["plain", "plain", "one", "two"])
    symbols = [f"{letter}{n}" for n in range(2) if complete or rng.random() < 0.9]
    if style == "plain":
        return tuple((symbol, "", False) for symbol in symbols)
    versions = [f"{letter.upper()}_1", f"{letter.upper()}_2"][: 1 + (style == "two")]
    if complete:
        return tuple((symbol, versions[n % len(versions)], False) for n, symbol in enumerate(symbols))
    return tuple(
        (symbol, version := rng.choice([*versions * 3, ""]), bool(version) and rng.random() < 0.2) for symbol in symbols
    )


def _search_path(rng, root, folder):
    def entry():
        target = rng.choice(FOLDERS)
        relative = os.path.relpath(root / target, root / folder)
        spellings = [f"$ORIGIN/{relative}"] * 5 + [
            f"${{ORIGIN}}/{relative}/",
            str(root / target),
            f"$ORIGIN/absent/../{relative}",
        ]
        return rng.choice([*spellings, f"$ORIGIN/../{relative}"])

    return ":".join(entry() for _ in range(rng.randint(1, 5)))


def _give_both_tags(path):
    """No linker writes both, so a DT_AUDIT that carries the second path is retagged."""
    with path.open("r+b") as stream:
        layout = Layout(Source(stream))
        slot = [tag for tag, _ in layout.dynamic].index(DT_AUDIT)
        stream.seek(layout.segment(PT_DYNAMIC).offset + 16 * slot)
        stream.write(struct.pack("<q", DT_RUNPATH))


def generate(seed, builder, root):
    """Returns the files, LD_LIBRARY_PATH, and the dlopen calls as (caller, name, mode)."""
    rng = random.Random(seed)
    letters = "pqrstu"[: rng.randint(2, 6)]
    linked = {letter: Interface(f"lib{letter}.so", _exports(rng, letter, True)) for letter in letters}
    files = []
    for at, letter in enumerate(letters):
        for folder in rng.sample(FOLDERS, rng.choice([1, 2, 2, 3])):
            (root / folder).mkdir(parents=True, exist_ok=True)
            path = root / folder / f"lib{letter}.so"
            exports = linked[letter].exports if rng.random() < 0.7 else _exports(rng, letter, False)
            exports += ((f"{rng.choice(letters.replace(letter, ''))}1", "", False),) * (rng.random() < 0.1)
            soname = rng.choice([path.name] * 8 + ["", f"lib{rng.choice(letters)}.so"])
            others = letters[at + 1 :] if rng.random() < 0.85 else letters.replace(letter, "")
            needs = rng.sample(others, min(len(others), rng.choice([0, 1, 1, 2, 3])))
            stubs = [linked[other] for other in needs]
            if stubs and rng.random() < 0.05 and not any(version for _, version, _ in stubs[0].exports):
                stubs[0] = Interface(f"$ORIGIN/{stubs[0].soname}", stubs[0].exports)
            used = [other for other in letters if other in needs or (other != letter and rng.random() < 0.04)]
            imports = [(f"{other}{n}", rng.random() < 0.15) for other in used for n in range(2) if rng.random() < 0.7]
            tag = rng.choice(["", "rpath", "rpath", "rpath", "runpath", "runpath", "both"])
            flags = [
                "-rpath",
                _search_path(rng, root, folder),
                f"--{'en' if tag == 'runpath' else 'dis'}able-new-dtags",
            ] * bool(tag)
            flags += ["--audit", _search_path(rng, root, folder)] * (tag == "both")
            flags.append(f"--hash-style={rng.choice(['gnu', 'gnu', 'sysv'])}")
            builder.link(Interface(soname, exports), path, imports, list(map(builder.stub, stubs)), flags, opens=True)
            if tag == "both":
                _give_both_tags(path)
            if rng.random() < 0.04 and at > 1:
                path.write_bytes((data := path.read_bytes())[:18] + b"\xb7\0" + data[20:])  # for aarch64
            else:
                files.append(path)
    library_path = [str(root / folder) for folder in rng.choice([[], ["global"], ["global", "c"], ["c", "b", "a"]])]
    calls = []
    for _ in range(rng.randint(1, 4)):
        by_name = rng.random() < 0.3
        caller = rng.choice([name for _, name, _ in calls if "/" in name] or [""]) if by_name else ""
        calls.append(
            (
                caller,
                f"lib{rng.choice(letters)}.so" if by_name else str(rng.choice(files)),
                rng.choice(["local", "local", "global"]),
            )
        )
    return sorted(root.rglob("*.so")), library_path, calls


def by_ld_so(builder, root, library_path, calls):
    """For each call: the failure or None, and the files that are mapped afterwards, in order."""
    env = {"LD_LIBRARY_PATH": ":".join(library_path)} if library_path else {}
    words = [word for call in calls for word in call]
    done = subprocess.run([builder.folder / "driver", *words], env=env, capture_output=True, text=True, check=False)
    results = []
    for line in done.stdout.splitlines():
        error, *mapped = line.split("\t")
        results.append((_failure(error), [os.path.normpath(path) for path in mapped if path.startswith(str(root))]))
    if done.returncode:
        assert "check_match" in done.stderr, done.stderr
        results.append((("abort",), None))
    return results


def _failure(error):
    if match := re.fullmatch(r"(.+?): cannot open shared object file.*", error):
        return NOT_FOUND, os.path.basename(match[1])
    if match := re.fullmatch(r".+: version `(\w+)' not found \(required by (.+)\)", error):
        return NO_VERSION, os.path.normpath(match[2]), match[1]
    if match := re.fullmatch(r"(.+): undefined symbol: (\w+).*", error):
        return NO_SYMBOL, os.path.normpath(match[1]), match[2]
    assert not error, error
    return None


def by_model(files, library_path, calls):
    """For each call: the failures that ld.so may report first, and the files that are mapped afterwards."""

    def record(path):
        with path.open("rb") as stream:
            return File(str(path), "", path.name, elf.read(stream))

    site = Site([], loose=map(record, files))
    process, results = Glibc(site, Machine("x86_64", tuple(library_path))), []
    for caller, name, mode in calls:
        attempt = process.fork()
        faults = attempt.open(site.files.get(name, name), attempt.loaded.get(caller), mode == "global")
        process = process if faults else attempt
        results.append((_first(faults), list(process.loaded)))
    return results


def _first(faults):
    """Libraries are found, then versions checked, each in a fixed order. Symbols come last, in any order."""
    if faults and faults[0].kind == NOT_FOUND:
        return {(NOT_FOUND, os.path.basename(faults[0].library))}
    if faults and faults[0].kind == NO_VERSION:
        return {(NO_VERSION, faults[0].importer.file.path, faults[0].symbols[0])}
    return {
        (NO_SYMBOL, fault.importer.file.path, symbol) if fault.kind == NO_SYMBOL else ("abort",)
        for fault in faults
        for symbol in fault.symbols
    }


def compare(seed, builder, root: Path):
    """Asserts that the two agree, and returns the kinds of outcome that the case had."""
    files, library_path, calls = generate(seed, builder, root)
    kinds = []
    for (failure, mapped), (predicted, loaded) in zip(
        by_ld_so(builder, root, library_path, calls), by_model(files, library_path, calls), strict=False
    ):
        if predicted == {("abort",)} and failure is None and _GLIBC >= (2, 41):
            break  # newer loaders let that pass
        assert failure in predicted if failure else not predicted, (
            f"seed {seed}: ld.so says {failure}, the model {predicted}"
        )
        assert mapped in (loaded, None), f"seed {seed}"
        kinds.append(failure[0] if failure else "loaded")
    return kinds


_GLIBC = tuple(map(int, os.confstr("CS_GNU_LIBC_VERSION").split()[1].split(".")[:2]))
