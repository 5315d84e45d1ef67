"""Define the fuzz targets: each of cuwheel's parsers as a function of bytes, with valid inputs (seeds) to start from.

A parser may return, or raise one of cuwheel's own errors. Anything else is a crash. scripts/fuzz.py fuzzes one target
for minutes, and tests/wheel/test_properties.py gives each a short round.
"""

import contextlib
import io
import json
import tempfile
import zipfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from cuwheel import config, merge, render
from cuwheel.analysis import sweep_state
from cuwheel.binary import elf, fatbin, pe, sparse_copy
from cuwheel.binary.change import Change
from cuwheel.binary.edit import edit_binary
from cuwheel.binary.elf import in_place
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.source import ByteSource, DamagedBinaryError
from cuwheel.catalog import components, gpus, libraries, releases
from cuwheel.catalog.versions import parse_cuda
from cuwheel.deps import toolkit_lock
from cuwheel.errors import CuwheelError
from cuwheel.importscan.script_reader import read_script
from cuwheel.plan import PlanOptions, plan
from cuwheel.remote import constraints
from cuwheel.render import markdown
from cuwheel.results import Result
from cuwheel.toolkit.sources import redist_manifest
from cuwheel.util.sizes import parse_size
from cuwheel.wheel import fact_reader
from cuwheel.wheel import listing as listings
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target
from tests.support import dlls, samples
from tests.support.elf_files import IMAGE_KIND_CUBIN, IMAGE_KIND_PTX, LZ4_FLAG, ZSTD_FLAG, make_fatbin_for
from tests.support.kit import REPO_ROOT, compile_extension, compile_library, write_demo_wheel

_EXPECTED_ERRORS = (CuwheelError, DamagedBinaryError)

_METADATA_SEED = b"""Requires-Python: >=3.8,!=3.9.*
Requires-Dist: a[b]>=1,<2; python_version ~= "3.8" and (extra == 'c' or "x" in platform_release)
Requires-Dist: d @ file:///d.whl ; os_name != "nt"
Provides-Extra: c
"""
_PYTHON_SEED = b"""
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
# Valid input for the parsers of one word: architectures, versions, a component, a size, file names and a card.
_WORD_SEEDS = (
    b"sm_90a",
    b"8.0+PTX",
    b"535.104.05",
    b"v12.6.3",
    b"cudnn=9",
    b"10G",
    b"libcublas-0a1b2c3d.so.12",
    b"cp312",
    b"a-1+b-2-py3-none-any-c.whl",
    b"H100",
)


@dataclass(frozen=True)
class FuzzTarget:
    """A parser and its seeds."""

    parse: Callable  # takes the input, and a folder that it may write to
    seeds: Callable  # returns the valid inputs. Some need a compiler, so they are made only when asked for.

    def accepts(self, data, folder):
        """Return whether the parser takes the input, or False if it refuses it properly. A crash is raised."""
        try:
            self.parse(data, folder)
        except _EXPECTED_ERRORS:
            return False
        return True


def _write(path, data):
    """Write a file, and return its path."""
    path.write_bytes(data)
    return path


def _evaluate_requirements(listing):
    """Parse a wheel's requirements and its Requires-Python, and evaluate the markers."""
    Target.for_wheel(listing).active_requirements(listing.requirements, listing.extras)


def _wheel_seeds():
    """Yield a stored wheel, a deflated one, and a zip with Zip64 records."""
    files = {"demo/\u00e9.txt": "x" * 99, "demo-1.0.dist-info/cuwheel-wrap.json": '{"libraries": []}'}
    with tempfile.TemporaryDirectory() as folder:
        for method in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            yield write_demo_wheel(folder, b"\x7fELF", ["a>=1; extra == 'b'"], files=files, method=method).read_bytes()
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive, archive.open("a", "w", force_zip64=True) as file:
        file.write(b"x")
    yield stream.getvalue()


def _parse_wheel(data, folder):
    archive = WheelArchive(_write(folder / "demo-1.0-py3-none-any.whl", data))
    # The "facts" are all that cuwheel reads from a wheel, and their "listing" is its files and its metadata.
    _evaluate_requirements(fact_reader.read(archive, folder).listing)


def _parse_metadata(data, _folder):
    """Parse METADATA outside a zip, whose checksums would keep changed bytes from getting this far."""
    info = zipfile.ZipInfo()
    info.CRC = 0
    _evaluate_requirements(listings.read("a-1-py3-none-any.whl", {"a-1.dist-info/METADATA": info}, lambda _: data))


def _elf_seeds():
    """Yield a library with symbol versions and a search path, and one with the old hash table that calls dlopen."""
    small = ("-nostdlib", "-s", "-Wl,-z,noseparate-code,-z,norelro,--build-id=none")
    yield compile_extension("cublasOld", links=[samples.fake_cublas()], runpath="$ORIGIN/a", flags=small, version="V")
    calls_dlopen = 'void *dlopen(); void f() { dlopen("libb.so"); }'
    yield compile_library("liba.so", flags=(*small, "-Wl,--hash-style=sysv"), code=calls_dlopen)


def _parse_elf(data, _folder):
    binary = elf.read(io.BytesIO(data))
    if binary and not binary.defects and binary.machine == "x86_64":
        list(elf.fatbins_in(io.BytesIO(data)))
        elf.imported_variables(io.BytesIO(data))
        change = Change(search_path=("$ORIGIN",), remove=binary.needs[:1], clear_stack=True)
        in_place.plan_patches(ElfLayout(ByteSource(io.BytesIO(data))), change)
    # cuwheel also reads binaries from a copy that leaves out what it does not need, made from chunks of any size.
    elf.read(sparse_copy.write([data[:100], data[100:]], io.BytesIO()))


def _pe_seeds():
    """Yield a DLL with every kind of import and export."""
    exports = ["f", "g @7 NONAME", "h=b.f"]
    yield dlls.compile_dll("a.dll", defines=exports, imports={"b.dll": ["f", "#3"]}, delays={"c.dll": ["k"]})


def _parse_pe(data, _folder):
    pe.read(io.BytesIO(data))
    list(pe.fatbins_in(io.BytesIO(data)))


def _edit_binary(data, folder):
    """Edit a binary so that it must grow. That runs the library LIEF, and cuwheel's check of LIEF's output."""
    read = pe.read if data.startswith(pe.MAGIC) else elf.read
    binary = read(io.BytesIO(data))
    if binary and binary.machine == "x86_64":
        rename = dict.fromkeys(binary.needs[:1], "a_name_for_which_there_is_no_room.dll")
        edit_binary(_write(folder / "binary", data), binary, Change(add=("other.dll",), rename=rename), "binary")


def _fatbin_seeds():
    """Yield fatbins, the containers of GPU code: an uncompressed pair, and one for each kind of compression."""
    import cramjam
    import zstandard

    ptx = b"Cuda compilation tools, release 12.6\n.entry k("
    # The start of a cubin's ELF header, and the name of one kernel's section.
    cubin = b"\x7fELF\2\1\1\x33\7" + bytes(20) + b"\0.text.k\0"
    yield make_fatbin_for(IMAGE_KIND_PTX, ptx) + make_fatbin_for(IMAGE_KIND_CUBIN, cubin)
    yield make_fatbin_for(
        IMAGE_KIND_PTX, bytes(cramjam.lz4.compress_block(ptx, store_size=False)), LZ4_FLAG, decompressed_size=len(ptx)
    )
    yield make_fatbin_for(IMAGE_KIND_CUBIN, zstandard.compress(cubin), ZSTD_FLAG, decompressed_size=len(cubin))


def _parse_fatbins(data, _folder):
    source = sparse_copy.write([data], io.BytesIO())
    offsets = list(fatbin.find(source, 0, source.size, strict=False))
    fatbin.read(source, offsets)
    for offset, _, _ in fatbin.locate(source, offsets):
        fatbin.kernel_names(source, offset)


class _OneSourceArchive(WheelArchive):
    """A wheel in memory, whose package has this source code and one extension module."""

    def __init__(self, source):
        self.path = Path("demo.whl")
        self.members = {path: zipfile.ZipInfo(path) for path in ("demo/__init__.py", "demo/_core.so")}
        self._source = source

    def chunks(self, member):
        return iter([self._source])


def _python_seeds():
    """Return modules that load libraries in many ways."""
    return [_PYTHON_SEED, (REPO_ROOT / "examples/sparse/src/sparse/__init__.py").read_bytes()]


def _scan_python(data, _folder):
    for_windows = len(data) % 2 == 0  # derived from the input, so that the fuzzer tries both systems
    # This works out which libraries the Python code would load, without running it.
    read_script(_OneSourceArchive(data), ["demo/_core.so"], for_windows)


def _matrix_seeds():
    """Yield two matrix files for `cuwheel plan`: the manual's first example, and one with the remaining keys."""
    first_code_block = (REPO_ROOT / "docs/matrix.md").read_bytes().split(b"```")[1]
    yield first_code_block.removeprefix(b"yaml")
    yield (
        b"cuda: [12, latest]\nbuild: once\narch: 90a all-major\nbuilders: {linux: {labels: a}}\n"
        b"include: [{gpu: 90}]\nsweep:"
    )


def _plan_matrix(data, folder):
    """Plan from a matrix file. The options follow from its length, so that the fuzzer chooses them too."""
    sections = ("", "pull-request", "sweep")
    tests_published_wheels = len(data) % 5 == 0  # rather than wheels that the run builds
    options = PlanOptions(sections[len(data) % len(sections)], published=tests_published_wheels)
    plan(str(_write(folder / "matrix.yml", data)), options, Result())


def _settings_seeds():
    """Yield two pyproject.toml files, and a constraints file."""
    yield b'[tool.cuwheel]\narch = [80, "9.0"]\nlock = "~/a"\ntest-timeout = 5\nrelax = true\nsource = "auto"\n'
    yield b'[[tool.cuwheel.ignore]]\nrule = "a"\nreason = "b"\n'
    yield b'a[b]>=1,<2 ; python_version > "3" \\\n  --hash=sha256:00 # c\n-c other.txt\n--pre\nb @ file:///b.whl\n'


def _parse_settings(data, folder):
    """Read the input as a constraints file, and then as pyproject.toml."""
    path = _write(folder / "pyproject.toml", data)
    with contextlib.suppress(*_EXPECTED_ERRORS):
        Target.from_options().active_requirements(constraints.requirements(constraints.read(path)))
    assert config.load({}, folder).sources


def _json_seeds():
    """Yield a toolkit's lock file, one of NVIDIA's lists of archives, and a JSON report.

    The report has the fields of `cuwheel plan`, and the saved state of a sweep, the scheduled check of a wheel. A cell
    is one combination of the CI matrix, its column the kind of job, and its subject the package and platform.
    """
    locked_file = {
        "component": "nvcc",
        "package": "a",
        "version": "1",
        "source": "pypi",
        "file": "a.whl",
        "sha256": "0" * 64,
        "size": 1,
    }
    lock = {"schema": 1, "platforms": {"linux-x86_64": {"version": "13.0", "files": [locked_file]}}}
    download = {"relative_path": "a", "size": "1", "sha256": "0"}
    nvidia_manifest = {"nvcc": {"version": "1", "linux-x86_64": {"cuda12": download}}}
    swept_cell = {
        "cell": "a",
        "subject": "b",
        "wheel": "c",
        "dependencies": {"a": "1"},
        "machine": {},
        "problems": [{"key": "a", "message": "b", "culprit": "c==1"}],
    }
    report = {
        "schema": 1,
        "ok": False,
        "steps": [{"name": "a", "status": "failed"}],
        "wheels": [{"path": "a.whl", "requires": {"majors": [12], "cuda": "12.6"}}],
        "matrix": {"build": {"include": []}, "smoke": {"include": []}},
        "cells": [{"id": "plan", "os": "linux", "cuda": "13", "python": "3.12", "column": "build"}],
        "sweep": [swept_cell],
    }
    for record in (lock, nvidia_manifest, report):
        yield json.dumps(record).encode()


def _parse_json_records(data, folder):
    """Read the input as each kind of JSON file, and render the result of `cuwheel report` on it."""
    path = _write(folder / "plan.json", data)
    with contextlib.suppress(*_EXPECTED_ERRORS):
        toolkit_lock.read(path)
    with contextlib.suppress(*_EXPECTED_ERRORS):
        sweep_state.read_state(path)
    with contextlib.suppress(*_EXPECTED_ERRORS):
        redist_manifest.parse_manifest(data, "a")
    result = Result()
    merge.merge(folder, result, str(folder / "state.json"), release=True)
    markdown.render(result)
    with contextlib.redirect_stdout(io.StringIO()):
        render.write(result, "text")


def _parse_word(data, _folder):
    """Give the input to each parser of a single word, such as a flag's value."""
    parsers = (
        gpus.parse,
        gpus.gpu_for_product_name,
        releases.parse_driver,
        parse_cuda,
        lambda word: parse_size(word, "--max-size"),
        libraries.identify,
        parse_name,
        Target.from_options,
        lambda word: Target.from_options(python=word),
        # A component is one piece of a CUDA toolkit, such as cuBLAS.
        lambda word: components.WantedComponents.of([word]),
    )
    for parse in parsers:
        with contextlib.suppress(*_EXPECTED_ERRORS):
            parse(data.decode("utf-8", "surrogateescape"))


FUZZ_TARGETS = {
    "wheel": FuzzTarget(_parse_wheel, _wheel_seeds),
    "metadata": FuzzTarget(_parse_metadata, lambda: [_METADATA_SEED]),
    "elf": FuzzTarget(_parse_elf, _elf_seeds),
    "pe": FuzzTarget(_parse_pe, _pe_seeds),
    "edits": FuzzTarget(_edit_binary, lambda: [*_elf_seeds(), *_pe_seeds()]),
    "fatbin": FuzzTarget(_parse_fatbins, _fatbin_seeds),
    "python": FuzzTarget(_scan_python, _python_seeds),
    "matrix": FuzzTarget(_plan_matrix, _matrix_seeds),
    "settings": FuzzTarget(_parse_settings, _settings_seeds),
    "records": FuzzTarget(_parse_json_records, _json_seeds),
    "words": FuzzTarget(_parse_word, lambda: _WORD_SEEDS),
}
