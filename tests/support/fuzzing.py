"""Each parser that we wrote as a function of bytes, with sound input to start from.

A parser may return, or raise one of cuwheel's own errors. Anything else is a crash.
"""

import contextlib
import io
import json
import struct
import tempfile
import zipfile
from pathlib import Path

from cuwheel import config, merge, render
from cuwheel.analysis import sweep_history
from cuwheel.binary import elf, fatbin, inplace, pe, sieve
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit
from cuwheel.binary.layout import Layout
from cuwheel.binary.source import DamagedError, Source
from cuwheel.catalog import components, gpus, libraries, releases
from cuwheel.catalog.versions import parse_cuda
from cuwheel.deps import toolkit_lock
from cuwheel.errors import CuwheelError
from cuwheel.importscan import read_script
from cuwheel.plan import Occasion, plan
from cuwheel.remote import constraints
from cuwheel.render import markdown
from cuwheel.results import Result
from cuwheel.toolkit import manifest, pruning
from cuwheel.wheel import facts
from cuwheel.wheel import listing as listings
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target
from tests.support import dlls, samples
from tests.support.kit import ROOT, extension, library, package

TARGETS = {}
_FAULTS = (CuwheelError, DamagedError)


def target(seeds):
    def register(parse):
        def run(data, folder):
            """Whether the parser took it."""
            try:
                parse(data, folder)
            except _FAULTS:
                return False
            return True

        TARGETS[parse.__name__.strip("_")] = run, seeds
        return parse

    return register


def saved(path, data):
    path.write_bytes(data)
    return path


def _wheels():
    with tempfile.TemporaryDirectory() as folder:
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            files = {"demo/\u00e9.txt": "x" * 99, "demo-1.0.dist-info/cuwheel-wrap.json": '{"libraries": []}'}
            yield package(folder, b"\x7fELF", ["a>=1; extra == 'b'"], files=files, method=method).read_bytes()
        with zipfile.ZipFile(stream := io.BytesIO(), "w") as archive, archive.open("a", "w", force_zip64=True) as file:
            file.write(b"x")
        yield stream.getvalue()


@target(_wheels)
def wheel(data, folder):
    archive = Archive(saved(folder / "demo-1.0-py3-none-any.whl", data))
    listing = facts.read(archive, folder).listing
    Target.of(listing).active(listing.requirements, listing.extras)


_METADATA = b"""Requires-Python: >=3.8,!=3.9.*
Requires-Dist: a[b]>=1,<2; python_version ~= "3.8" and (extra == 'c' or "x" in platform_release)
Requires-Dist: d @ file:///d.whl ; os_name != "nt"
Provides-Extra: c
"""


@target(lambda: [_METADATA])
def metadata(data, folder):
    """A zip's checksums keep changed bytes from getting this far."""
    (info := zipfile.ZipInfo()).CRC = 0
    listing = listings.read("a-1-py3-none-any.whl", {"a-1.dist-info/METADATA": info}, lambda _: data)
    Target.of(listing).active(listing.requirements, listing.extras)


def _elves():
    small = ("-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro,--build-id=none")
    yield extension("cublasOld", links=[samples.cublas()], runpath="$ORIGIN/a", flags=small, version="V")
    yield library(
        "liba.so", flags=(*small, "-Wl,--hash-style=sysv"), code='void *dlopen(); void f() { dlopen("libb.so"); }'
    )


@target(_elves)
def elf_(data, folder):
    if (binary := elf.read(io.BytesIO(data))) and not binary.defects and binary.machine == "x86_64":
        list(elf.fatbins_in(io.BytesIO(data)))
        elf.imported_variables(io.BytesIO(data))
        change = Change(("$ORIGIN",), remove=binary.needs[:1], clear_stack=True)
        inplace.patches(Layout(Source(io.BytesIO(data))), change)
    elf.read(sieve.sift([data[:100], data[100:]], io.BytesIO()))


def _dlls():
    yield dlls.dll(
        "a.dll", defines=["f", "g @7 NONAME", "h=b.f"], imports={"b.dll": ["f", "#3"]}, delays={"c.dll": ["k"]}
    )


@target(_dlls)
def pe_(data, folder):
    pe.read(io.BytesIO(data))
    list(pe.fatbins_in(io.BytesIO(data)))


@target(lambda: (*_elves(), *_dlls()))
def edits(data, folder):
    """What a sound-looking file does to LIEF and to the verifier."""
    binary = (pe.read if data[:2] == pe.MAGIC else elf.read)(io.BytesIO(data))
    if binary and binary.machine == "x86_64":
        rename = dict.fromkeys(binary.needs[:1], "a_name_for_which_there_is_no_room.dll")
        edit(saved(folder / "binary", data), binary, Change(add=("other.dll",), rename=rename), "binary")


def fatbin_of(kind, payload, flags=0, full=0):
    entry = struct.pack("<H2xIQI4xHHI8xQ8xQ", kind, 64, len(payload), len(payload), 0, 8, 90, flags, full) + payload
    return fatbin.START + struct.pack("<Q", len(entry)) + entry


def _fatbins():
    import cramjam
    import zstandard

    ptx, cubin = b"Cuda compilation tools, release 12.6\n.entry k(", b"\x7fELF\2\1\1\x33\7" + bytes(20) + b"\0.text.k\0"
    yield fatbin_of(1, ptx) + fatbin_of(2, cubin)
    yield fatbin_of(1, bytes(cramjam.lz4.compress_block(ptx, store_size=False)), 0x2000, len(ptx))
    yield fatbin_of(2, zstandard.compress(cubin), 0x8000, len(cubin))


@target(_fatbins)
def fatbin_(data, folder):
    source = sieve.sift([data], io.BytesIO())
    offsets = list(fatbin.find(source, 0, source.size, strict=False))
    fatbin.read(source, offsets)
    for offset, _, _ in fatbin.outlines(source, offsets):
        fatbin.kernel_names(source, offset)


_LOADER = b"""
import ctypes, glob, os, sys
from pathlib import Path
from . import _core as core, a
NAMES = {"x": ["liba.so.%d" % 1, f"lib{'b'}.so"], **{}}
class Finder:
    def load(self, name, *more, mode=ctypes.RTLD_GLOBAL):
        for folder in [os.path.join(p, "lib") for p in sys.path if p] + glob.glob("*"):
            try:
                os.add_dll_directory(folder)
                return ctypes.CDLL(str(Path(__file__).parent / name[0:]), mode, winmode=0)
            except OSError:
                continue
if sys.platform == "linux" and not os.environ.get("X"):
    with open(__file__) as f: Finder().load(NAMES["x"][-1].format(1).split(".")[0])
"""


class _Sources(Archive):
    def __init__(self, data):
        self.path, self.data = Path("demo.whl"), data
        self.members = {path: zipfile.ZipInfo(path) for path in ("demo/__init__.py", "demo/_core.so")}

    def chunks(self, member):
        return iter([self.data])


@target(lambda: [_LOADER, (ROOT / "examples/sparse/src/sparse/__init__.py").read_bytes()])
def python(data, folder):
    read_script(_Sources(data), ["demo/_core.so"], len(data) % 2 == 0)


def _matrices():
    yield (ROOT / "docs/matrix.md").read_bytes().split(b"```")[1].removeprefix(b"yaml")
    yield (
        b"cuda: [12, latest]\nbuild: once\narch: 90a all-major\nbuilders: {linux: {labels: a}}\n"
        b"include: [{gpu: 90}]\nsweep:"
    )


@target(_matrices)
def matrix(data, folder):
    occasion = Occasion(("", "pull-request", "sweep")[len(data) % 3], published=len(data) % 5 == 0)
    plan(str(saved(folder / "matrix.yml", data)), occasion, Result())


def _settings():
    yield b'[tool.cuwheel]\narch = [80, "9.0"]\nlock = "~/a"\ntest-timeout = 5\nrelax = true\nsource = "auto"\n'
    yield b'[[tool.cuwheel.ignore]]\nrule = "a"\nreason = "b"\n'
    yield b'a[b]>=1,<2 ; python_version > "3" \\\n  --hash=sha256:00 # c\n-c other.txt\n--pre\nb @ file:///b.whl\n'


@target(_settings)
def settings(data, folder):
    path = saved(folder / "pyproject.toml", data)
    with contextlib.suppress(*_FAULTS):
        Target.chosen().active(constraints.requirements(constraints.read(path)))
    assert config.load({}, folder).sources


def _records():
    file = {
        "component": "nvcc",
        "package": "a",
        "version": "1",
        "source": "pypi",
        "file": "a.whl",
        "sha256": "0" * 64,
        "size": 1,
    }
    problem = {"key": "a", "message": "b", "culprit": "c==1"}
    swept = {
        "cell": "a",
        "subject": "b",
        "wheel": "c",
        "dependencies": {"a": "1"},
        "machine": {},
        "problems": [problem],
    }
    cell = {"id": "plan", "os": "linux", "cuda": "13", "python": "3.12", "column": "build"}
    planned = {"matrix": {"build": {"include": []}, "smoke": {"include": []}}, "cells": [cell], "sweep": [swept]}
    wheels = [{"path": "a.whl", "requires": {"majors": [12], "cuda": "12.6"}}]
    for record in (
        {"schema": 1, "platforms": {"linux-x86_64": {"version": "13.0", "files": [file]}}},
        {"nvcc": {"version": "1", "linux-x86_64": {"cuda12": {"relative_path": "a", "size": "1", "sha256": "0"}}}},
        {"schema": 1, "ok": False, "steps": [{"name": "a", "status": "failed"}], "wheels": wheels, **planned},
    ):
        yield json.dumps(record).encode()


@target(_records)
def records(data, folder):
    path, result = saved(folder / "plan.json", data), Result()
    for parse in (toolkit_lock.read, sweep_history.read, lambda _: manifest.read(data, "a")):
        with contextlib.suppress(*_FAULTS):
            parse(path)
    merge.merge(folder, result, str(folder / "state.json"), release=True)
    markdown.render(result)
    with contextlib.redirect_stdout(io.StringIO()):
        render.write(result, "text")


_WORDS = "sm_90a 8.0+PTX 535.104.05 v12.6.3 cudnn=9 10G libcublas-0a1b2c3d.so.12 cp312 a-1+b-2-py3-none-any-c.whl H100"


@target(lambda: _WORDS.encode().split())
def words(data, folder):
    for parse in (
        *(gpus.parse, gpus.of_product, releases.parse_driver, parse_cuda, pruning.parse_size),
        *(libraries.identify, parse_name, Target.chosen, lambda text: Target.chosen(python=text)),
        lambda text: components.Wanted.of([text]),
    ):
        with contextlib.suppress(*_FAULTS):
            parse(data.decode("utf-8", "surrogateescape"))
