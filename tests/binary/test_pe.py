"""Reading PE files, whole and damaged."""

import io
import random
import struct

import lief
import pytest

from cuwheel.binary import elf, pe
from cuwheel.binary.facts import Forward
from tests.support import dlls
from tests.support.kernels import compiled


def sample(machine="x86_64"):
    return dlls.dll(
        "sample.dll",
        defines=["f @3", "hidden @9 NONAME", "g=other.h @4", "k=my.lib.dll.#2 @5"],
        imports={"First.DLL": ["a", "#12"], "second.dll": ["b"]},
        delays={"late.dll": ["c", "#1"]} if machine == "x86_64" else None,
        code='const char *name(void) { return "part64_9.dll"; }',
        machine=machine,
    )


def read(data):
    return pe.read(io.BytesIO(data))


def tables(groups):
    return {group.library: set(group.names) for group in groups}


def by_lief(libraries):
    return {one.name: {f"#{e.ordinal}" if e.is_ordinal else e.name for e in one.entries} for one in libraries}


def assert_as_lief_reads(data):
    binary, image = read(data), lief.PE.parse(data)
    assert (tables(binary.imports), tables(binary.delayed)) == (by_lief(image.imports), by_lief(image.delay_imports))
    entries = image.get_export().entries
    assert binary.exports[0].names == {name for e in entries for name in (e.name, f"#{e.ordinal}") if name}
    return binary


@pytest.mark.parametrize("machine", ["x86_64", "aarch64", "i686"])
def test_the_same_tables_as_lief(machine):
    binary = assert_as_lief_reads(sample(machine))
    assert (binary.machine, binary.linked_as, binary.needs[:2]) == (machine, "sample.dll", ("First.DLL", "second.dll"))
    assert {Forward("g", "other.dll", "h"), Forward("#5", "my.lib.dll", "#2")} < set(binary.forwards)
    assert ("part64_9.dll" in binary.mentions) == bool(binary.delayed)  # only the delay helper calls LoadLibrary


def test_microsofts_own_files(wine):
    for name in ("python3.dll", "python311.dll", "vcruntime140.dll", "msvcp140.dll"):
        binary = assert_as_lief_reads((wine.interpreter.parent / name).read_bytes())
        assert (len(binary.forwards) > 1000) == (name == "python3.dll")


def test_every_truncation_is_a_defect():
    whole = sample()
    assert [size for size in range(len(whole)) if not read(whole[:size]).defects] == []


def test_no_change_of_bytes_raises():
    rng, whole, damaged = random.Random(0), sample(), 0
    places = [at for at, byte in enumerate(whole) if byte not in (0, 0xCC)]
    for _ in range(3000):
        data = bytearray(whole)
        for at in rng.sample(places, 3):
            data[at : at + 4] = struct.pack(
                "<I", rng.choice((0, 1, 0x2000, 0x7FFFFFFF, 0xFFFFFFFF, rng.getrandbits(14)))
            )
        binary = read(data)
        damaged += bool(binary and binary.defects)
    assert 500 < damaged < 2900


@pytest.mark.parametrize("padding", [0, 9 << 20], ids=("in memory", "through the disk"))
def test_device_code(offline, toolkit, tmp_path, padding):
    library = compiled(toolkit, "sm_80 compute_80")
    code = b"".join(library[at : at + size] for at, size, _ in elf.fatbins_in(io.BytesIO(library)))
    (tmp_path / "code").write_bytes(code + bytes(padding))
    include = f'__asm__(".section .nv_fatb,\\"dr\\"\\n.incbin \\"{tmp_path}/code\\"");'
    path = dlls.package(tmp_path, binary := dlls.extension(code=include))
    ran = offline("check", path, "--arch", "sm_75,sm_90")
    assert [ran.wheel["binaries"][0][key] for key in ("sass", "ptx")] == [["sm_80"], ["compute_80"]]
    assert [("sm_75" in one["message"], "sm_90" in one["message"]) for one in ran.findings("missing-arch")] == [
        (True, False)
    ]
    assert b"".join(binary[at : at + size] for at, size, _ in pe.fatbins_in(io.BytesIO(binary))) == code
