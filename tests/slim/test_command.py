"""Test what `cuwheel slim` drops, compresses, leaves alone and reports, on fatbins that are written here.

`offline` runs a command line with no package index. `fatbins` writes and reads fatbins, the containers of GPU code, and
puts them into libraries. Their images name CUDA 12.6 as their compiler, whose oldest driver is 525.

An image is the code for one target: machine code for `sm_80`, or PTX for `compute_80`. `code` makes one, and
`fatbin_entry` adds its header. The "promises" are --arch and --driver: the GPUs and the oldest driver that the wheel
must still serve. In the report, `jit_gpus` are the GPUs for which the driver must now compile PTX.

Exit code 1 means that a fault was found or a step failed, and 2 that the input is bad.
"""

import struct
import sys
from pathlib import Path

import pefile
import pytest

from tests.support import dlls, fatbins, pe_files
from tests.support.action_steps import run_step
from tests.support.fatbins import ZSTD_FLAG, code, dll_with_fatbins, elf_with_fatbins, fatbin, fatbin_entry
from tests.support.kit import compile_extension, read_member, record_hash, run_checked, unzip_wheels, write_demo_wheel

LIBRARY = "demo/libdemo.so"
DLL = "demo/demo.dll"
USUAL_FATBIN = fatbin("sm_70", "sm_80", "sm_86", "sm_90", "compute_90")


def linux_wheel(binary, folder="in", **options):
    return write_demo_wheel(folder, compile_extension(), files={LIBRARY: binary}, **options)


def windows_wheel(binary):
    return dlls.wheel("in", "demo", files={DLL: binary})


def test_with_driver_550_the_wheel_shrinks_and_keeps_every_image_where_it_was(offline, tmp_path):
    before = elf_with_fatbins(USUAL_FATBIN, fatbin(fatbin_entry("sm_80", compression=0), "compute_80"))
    wheel = linux_wheel(before)

    ran = offline("slim", wheel, "--driver", "550")

    after = read_member(ran.path, LIBRARY)
    assert ran.path.stat().st_size < wheel.stat().st_size
    assert len(after) == len(before)
    assert fatbins.unpack(after) == fatbins.unpack(before)
    assert record_hash(after).encode() in read_member(ran.path, "demo-1.0.dist-info/RECORD")
    assert ran.wheel["slimming"] == {
        "bytes_before": wheel.stat().st_size,
        "bytes_after": ran.path.stat().st_size,
        "driver": 550,
        "lost_gpus": [],
        "jit_gpus": [],
        "possible_saving": 0,
        "left_alone": [],
    }
    run_checked(
        sys.executable, "-c", f"import ctypes; ctypes.CDLL('{unzip_wheels(tmp_path / 'site', ran.path)}/{LIBRARY}')"
    )
    assert offline("check", ran.path).wheel["requires"]["driver"] == 550


@pytest.mark.parametrize("flags", [(), ("--driver", "545")])
def test_an_older_driver_gets_the_same_wheel_and_an_estimate(offline, flags):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))
    saved = wheel.stat().st_size - offline("slim", wheel, "--driver", "550", "-o", "other").path.stat().st_size

    ran = offline("slim", wheel, *flags)

    assert ran.path.read_bytes() == wheel.read_bytes()
    assert ran.step("slim")["status"] == "skipped"
    assert "  not slimmed\n" in offline("slim", wheel, *flags, "--format", "text").out
    assert saved / 2 < ran.wheel["slimming"]["possible_saving"] < saved * 2
    assert "--driver 550 would allow Zstandard, which saves about" in offline("slim", wheel, "--format", "text").out


def test_only_the_binary_that_needs_a_new_driver_anyway_is_compressed(offline):
    for_12 = elf_with_fatbins(USUAL_FATBIN)
    for_13 = elf_with_fatbins(fatbin(fatbin_entry("sm_80", code("sm_80").replace(b"12.6", b"13.0"))))
    wheel = write_demo_wheel("in", compile_extension(), files={"demo/libold.so": for_12, "demo/libnew.so": for_13})

    ran = offline("slim", wheel, "--driver", "535")

    assert [edit["file"] for edit in ran.wheel["edits"]] == ["demo/libnew.so"]
    assert ran.wheel["slimming"]["driver"] is None


@pytest.mark.parametrize(
    ("targets", "arch", "kept"),
    [
        ("sm_70 sm_80 sm_86 sm_90 compute_90", "80", "sm_80 compute_90"),
        ("sm_70 sm_80 sm_86 sm_90 compute_90", "89,90", "sm_86 sm_90 compute_90"),
        ("sm_70 compute_70 sm_80 compute_80 sm_90 compute_90", "80", "sm_80 compute_80 compute_90"),
        ("sm_70 compute_70 sm_80 compute_80", "90", "compute_70 compute_80"),
        ("sm_70 compute_70 sm_80", "80", "compute_70 sm_80"),
        ("sm_80 sm_90 sm_90a compute_90a", "90", "sm_90 sm_90a compute_90a"),
        ("sm_80 sm_90a compute_90a", "80", "sm_80"),
        ("sm_80 compute_80 sm_90a compute_90a", "90", "compute_80 sm_90a compute_90a"),
        ("sm_90 sm_100a sm_100f sm_120f compute_100f", "103", "sm_100f compute_100f"),
        ("sm_80 sm_87 compute_80", "87", "sm_87 compute_80"),
        ("sm_80 sm_87", "89", "sm_80"),
        ("sm_90a sm_100a", "80", "sm_90a sm_100a"),
        ("sm_60 sm_61 sm_80 sm_86 sm_90", "all-major", "sm_60 sm_80 sm_90"),
    ],
)
def test_arch_keeps_what_the_promised_and_later_gpus_use(offline, targets, arch, kept):
    ran = offline("slim", linux_wheel(elf_with_fatbins(fatbin(*targets.split()))), "--arch", arch)

    assert fatbins.names(read_member(ran.path, LIBRARY)) == [kept]
    assert ran.wheel["slimming"]["driver"] is None


def test_the_report_names_the_gpus_that_are_lost_or_must_compile(offline):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))

    ran = offline("slim", wheel, "--arch", "80")

    assert ran.wheel["edits"][0]["change"] == "drop sm_70, sm_86, sm_90"
    assert ran.wheel["slimming"]["lost_gpus"] == ["sm_70", "sm_75"]
    assert ran.wheel["slimming"]["jit_gpus"] == ["sm_90"]
    for output_format in ("text", "markdown"):
        printed = offline("slim", wheel, "--arch", "80", "--format", output_format).out.replace("\\", "")
        assert "it no longer runs on sm_70, sm_75" in printed


def test_a_gpu_that_one_binary_loses_is_not_said_to_compile_another(offline):
    files = {
        "demo/liba.so": elf_with_fatbins(fatbin("sm_80", "sm_90")),
        LIBRARY: elf_with_fatbins(fatbin("sm_80", "compute_80")),
    }

    slimming = offline("slim", write_demo_wheel("in", compile_extension(), files=files), "--arch", "90").wheel[
        "slimming"
    ]

    assert (slimming["lost_gpus"], slimming["jit_gpus"]) == (["sm_80", "sm_86", "sm_89"], [])


@pytest.mark.parametrize(
    ("odd_entry", "reason"),
    [
        (fatbin_entry("sm_80", kind=8), "an entry of kind 8"),
        (fatbin_entry("sm_80", flags=0x4011), "an entry with the flags 0x6011"),
    ],
    ids=["kind", "flags"],
)
def test_a_fatbin_that_is_not_understood_is_left_alone_and_named(offline, odd_entry, reason):
    odd = fatbin("sm_70", odd_entry, "sm_90")
    before = elf_with_fatbins(USUAL_FATBIN, odd)

    ran = offline("slim", linux_wheel(before), "--arch", "90", "--driver", "550")

    after = read_member(ran.path, LIBRARY)
    assert fatbins.names(after)[0] == "sm_90 compute_90"
    assert after.index(odd) == before.index(odd)
    expected = f"{LIBRARY}: 1 fatbin with {reason}, from offset {before.index(odd):#x}"
    assert ran.wheel["slimming"]["left_alone"] == [expected]


def without_section_headers(binary):
    """Return an ELF file with e_shoff, e_shnum and e_shstrndx zeroed."""
    return binary[:40] + bytes(8) + binary[48:60] + bytes(4) + binary[64:]


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: elf_with_fatbins(USUAL_FATBIN, soname="libcublas.so.12"), "it is one of NVIDIA's libraries"),
        (
            lambda: without_section_headers(elf_with_fatbins(USUAL_FATBIN)),
            "no section header says where its device code is",
        ),
    ],
)
def test_some_binaries_are_left_alone(offline, make, reason):
    wheel = linux_wheel(make())

    ran = offline("slim", wheel, "--driver", "550")

    assert ran.path.read_bytes() == wheel.read_bytes()
    assert ran.wheel["slimming"]["left_alone"] == [f"{LIBRARY}: {reason}"]


def test_a_dll_is_slimmed_and_gets_a_right_checksum(offline):
    before = dll_with_fatbins(USUAL_FATBIN, flags=("/release",))

    after = read_member(offline("slim", windows_wheel(before), "--arch", "90", "--driver", "550").path, DLL)

    assert fatbins.names(after) == ["sm_90 compute_90"]
    assert pefile.PE(data=after).OPTIONAL_HEADER.CheckSum
    assert pefile.PE(data=after).verify_checksum()


def test_a_signed_dll_is_slimmed_only_if_its_signature_may_go(offline):
    unsigned = dll_with_fatbins(USUAL_FATBIN)
    wheel = windows_wheel(pe_files.with_fake_signature(unsigned))

    left = offline("slim", wheel, "--driver", "550", "-o", "left")
    dropped = offline("slim", wheel, "--driver", "550", "--drop-signature")

    assert left.path.read_bytes() == wheel.read_bytes()
    assert "--drop-signature" in left.wheel["slimming"]["left_alone"][0]
    after = read_member(dropped.path, DLL)
    assert len(after) == len(unsigned)
    assert pefile.PE(data=after).OPTIONAL_HEADER.DATA_DIRECTORY[4].Size == 0  # the certificate table
    assert "remove its signature" in dropped.wheel["edits"][0]["change"]


def test_a_dll_that_needs_its_signature_keeps_it(offline):
    wheel = windows_wheel(pe_files.with_fake_signature(dll_with_fatbins(USUAL_FATBIN, flags=("/integritycheck",))))

    ran = offline("slim", wheel, "--driver", "550", "--drop-signature")

    assert ran.path.read_bytes() == wheel.read_bytes()


def test_one_damaged_image_stops_every_wheel(offline):
    damaged = bytearray(fatbin_entry("sm_86"))
    struct.pack_into("<Q", damaged, 56, len(code("sm_86")) + 8)  # it claims to unpack to more than it does
    linux_wheel(elf_with_fatbins(USUAL_FATBIN), name="first")
    linux_wheel(
        elf_with_fatbins(fatbin("sm_80", bytes(damaged), fatbin_entry("sm_90", code("sm_90", 800)))), name="second"
    )

    ran = offline("slim", "in", "--driver", "550")

    assert ran.code == 1
    assert "sm_86 image" in ran.json["error"]
    assert not list(Path("wheelhouse").glob("*"))


@pytest.mark.parametrize("flags", [("--arch", "hopper"), ("--driver", "new"), ("--slim-level", "20"), ("-o", "in")])
def test_bad_input_is_refused(offline, flags):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))
    content = wheel.read_bytes()

    ran = offline("slim", wheel, "--driver", "550", *flags)

    assert ran.code == 2
    assert wheel.read_bytes() == content


def test_a_wheel_with_nothing_to_gain_is_copied(offline):
    for wheel in (
        write_demo_wheel("plain", compile_extension()),
        linux_wheel(elf_with_fatbins(fatbin(fatbin_entry("sm_80", compression=ZSTD_FLAG)))),
    ):
        ran = offline("slim", wheel, "--driver", "550")

        assert ran.step("slim")["status"] == "skipped"
        assert ran.path.read_bytes() == wheel.read_bytes()


def test_the_action_takes_the_promises_as_inputs(tmp_path):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))

    assert run_step("slim", wheels=wheel, arch="90", output="out", no_index="true", cache_dir=tmp_path / "cache") == 0

    assert fatbins.names(read_member(Path("out", wheel.name), LIBRARY)) == ["sm_90 compute_90"]


def test_repair_slims_only_if_that_is_set(offline):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))
    promises = ("--arch", "90", "--driver", "550")

    plain = offline("repair", wheel, *promises, "-o", "plain")
    slimmed = offline("repair", wheel, *promises, "--slim")

    assert [step["name"] for step in plain.json["steps"]] == ["vendor", "wrap", "patch", "check"]
    assert fatbins.names(read_member(plain.path, LIBRARY)) == ["sm_70 sm_80 sm_86 sm_90 compute_90"]
    assert [step["name"] for step in slimmed.json["steps"]] == ["vendor", "wrap", "slim", "patch", "check"]
    assert fatbins.names(read_member(slimmed.path, LIBRARY)) == ["sm_90 compute_90"]
    assert slimmed.code == 0
    assert "sm_80" in slimmed.wheel["slimming"]["lost_gpus"]


@pytest.mark.parametrize("command", [("slim",), ("wrap", "--collapse")])
@pytest.mark.parametrize("mistyped_flags", [("--arch", "68"), ("--arch", "860"), ("--driver", "5500")])
def test_a_gpu_or_driver_that_cannot_exist_is_refused_where_code_would_go(offline, command, mistyped_flags):
    wheel = linux_wheel(elf_with_fatbins(USUAL_FATBIN))

    ran = offline(*command, wheel, *mistyped_flags, "-o", "out")

    assert ran.code == 2
    assert "there is no such" in ran.json["error"]
    assert not Path("out").exists()
    assert offline("check", wheel, *mistyped_flags).code != 2


@pytest.mark.parametrize("command", [("slim",), ("wrap", "--collapse")])
@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--arch", "50"), "cannot run on Maxwell (sm_50)"),
        (("--arch", "80,150"), "takes for a new GPU"),
        (("--driver", "900"), "newer than every driver"),
    ],
)
def test_a_doubtful_gpu_or_driver_gets_a_warning(offline, command, flags, words):
    ran = offline(*command, linux_wheel(elf_with_fatbins(USUAL_FATBIN)), *flags)

    assert ran.code == 0
    assert [words in warning for warning in ran.json["warnings"]] == [True]
