"""Test cuwheel's reader of PE files (Windows DLLs) on whole and damaged files. LIEF is the reference reader.

An export is written as in a .def file: `hidden @9 NONAME` has only an ordinal, and `g=other.h` forwards to `h` in
other.dll. A binary's `mentions` are the DLL names among its strings, and its `defects` say how it is damaged.

From the shared fixtures and helpers:
- `dlls.compile_dll` builds a DLL. Each function in its `defines`, by default `entry`, returns 1 plus the sum of the
  functions in its `imports` and `delays` (delay imports). `#7` is an import by ordinal.
- `compile_kernels` builds a library with `toolkit`, a real CUDA 13.0. Each string of targets gives one fatbin, a
  container of GPU code: `sm_80` is machine code, and `compute_80` is PTX, which the driver compiles at run time.
- `offline` runs cuwheel with no package index and an empty cache.
- `wine.interpreter` is a real Windows python.exe, which has Microsoft's DLLs beside it.
"""

import io
import random
import struct

import lief
import pytest

from cuwheel.binary import elf, pe
from cuwheel.binary.facts import Forward
from tests.support import dlls
from tests.support.kernels import compile_kernels

INT3 = 0xCC  # what the linker pads code with


def sample_dll(machine="x86_64"):
    """Return a DLL with every kind of import and export."""
    return dlls.compile_dll(
        "sample.dll",
        # `k` forwards to ordinal 2 of a DLL that has a dot in its name.
        defines=["f @3", "hidden @9 NONAME", "g=other.h @4", "k=my.lib.dll.#2 @5"],
        imports={"First.DLL": ["a", "#12"], "second.dll": ["b"]},
        delays={"late.dll": ["c", "#1"]} if machine == "x86_64" else None,
        code='const char *name(void) { return "part64_9.dll"; }',
        machine=machine,
    )


def read(content):
    """Return what cuwheel's reader makes of a PE file in memory."""
    return pe.read(io.BytesIO(content))


def functions_by_dll(groups):
    """Return the names in cuwheel's groups of imports, by DLL."""
    return {group.library: set(group.names) for group in groups}


def functions_by_dll_in_lief(descriptors):
    """Return the names in LIEF's import descriptors, by DLL."""
    functions = {}
    for descriptor in descriptors:
        entries = descriptor.entries
        functions[descriptor.name] = {f"#{entry.ordinal}" if entry.is_ordinal else entry.name for entry in entries}
    return functions


def assert_lief_agrees(binary, content):
    """Assert that LIEF finds the same imports, delay imports and exports in a file as cuwheel did."""
    image = lief.PE.parse(content)
    assert functions_by_dll(binary.imports) == functions_by_dll_in_lief(image.imports)
    assert functions_by_dll(binary.delayed) == functions_by_dll_in_lief(image.delay_imports)
    exports = list(image.get_export().entries)
    names = {export.name for export in exports if export.name}
    ordinals = {f"#{export.ordinal}" for export in exports}
    assert binary.exports[0].names == names | ordinals


def device_code_of(content, reader):
    """Return the bytes of all the fatbins in a binary. `reader` is `elf` or `pe`."""
    locations = reader.fatbins_in(io.BytesIO(content))
    return b"".join(content[offset : offset + size] for offset, size, _ in locations)


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "i686"])
def test_the_reader_finds_the_same_tables_as_lief(machine):
    content = sample_dll(machine)
    binary = read(content)
    assert_lief_agrees(binary, content)
    assert binary.machine == machine
    assert binary.linked_as == "sample.dll"  # the name that the linker wrote into it
    assert binary.needs[:2] == ("First.DLL", "second.dll")
    assert {Forward("g", "other.dll", "h"), Forward("#5", "my.lib.dll", "#2")} < set(binary.forwards)
    calls_load_library = bool(binary.delayed)  # only the helper for delay imports does
    assert ("part64_9.dll" in binary.mentions) == calls_load_library


def test_the_reader_agrees_with_lief_on_microsofts_dlls(wine):
    for name in ("python3.dll", "python311.dll", "vcruntime140.dll", "msvcp140.dll"):
        content = (wine.interpreter.parent / name).read_bytes()
        binary = read(content)
        assert_lief_agrees(binary, content)
        # python3.dll forwards the whole stable ABI to python311.dll.
        has_many_forwarders = len(binary.forwards) > 1000
        assert has_many_forwarders == (name == "python3.dll")


@pytest.mark.quick
def test_every_truncation_is_a_defect():
    content = sample_dll()
    sizes_without_defect = [size for size in range(len(content)) if not read(content[:size]).defects]
    assert sizes_without_defect == []


def test_randomly_changed_bytes_never_make_the_reader_raise():
    rng = random.Random(0)
    content = sample_dll()
    meaningful_offsets = [offset for offset, byte in enumerate(content) if byte not in (0, INT3)]
    damaged_count = 0
    for _ in range(3000):
        changed = bytearray(content)
        for offset in rng.sample(meaningful_offsets, 3):
            value = rng.choice((0, 1, 0x2000, 0x7FFFFFFF, 0xFFFFFFFF, rng.getrandbits(14)))
            changed[offset : offset + 4] = struct.pack("<I", value)
        binary = read(changed)
        if binary and binary.defects:
            damaged_count += 1
    assert 500 < damaged_count < 2900  # many of the changes are noticed, but some are harmless


# 9 MiB of padding makes the DLL too big for cuwheel to read it in memory.
@pytest.mark.parametrize("padding", [0, 9 << 20], ids=("in memory", "through the disk"))
def test_gpu_code_in_a_dll_is_read(offline, toolkit, tmp_path, padding):
    device_code = device_code_of(compile_kernels(toolkit, "sm_80 compute_80"), elf)
    (tmp_path / "code").write_bytes(device_code + bytes(padding))
    include_device_code = f'__asm__(".section .nv_fatb,\\"dr\\"\\n.incbin \\"{tmp_path}/code\\"");'
    extension = dlls.compile_pyd(code=include_device_code)

    ran = offline("check", dlls.write_windows_wheel(tmp_path, extension), "--arch", "sm_75,sm_90")

    # `wheel` is the JSON report on the wheel. `sass` lists a binary's machine code, and a finding is a fault.
    summary = ran.wheel["binaries"][0]
    assert summary["sass"] == ["sm_80"]
    assert summary["ptx"] == ["compute_80"]
    (finding,) = ran.findings("missing-arch")
    assert "sm_75" in finding["message"]
    assert "sm_90" not in finding["message"]
    assert device_code_of(extension, pe) == device_code
