"""Device code from real nvcc: reading it, and the rules about GPUs and drivers."""

import io
import struct
from dataclasses import replace

import pytest

from cuwheel.binary import elf, fatbin, sieve
from cuwheel.catalog import gpus, releases
from cuwheel.errors import InputError
from tests.support import cuobjdump
from tests.support.kernels import compiled
from tests.support.kit import wheel


@pytest.fixture
def check(offline, toolkit, tmp_path):
    def run(*binaries, flags=()):
        files = {f"demo/lib{name}.so": compiled(toolkit, *units) for name, units in zip("ab", binaries, strict=False)}
        return offline("check", wheel(tmp_path, "demo", files=files), *flags)

    return run


@pytest.mark.parametrize(
    "flags", [("--no-compress",), ("-Xfatbin=-compress-all", "--compress-mode=speed"), ("-Xfatbin=-compress-all",)]
)
def test_the_same_images_as_cuobjdump(toolkit, tmp_path, flags):
    (path := tmp_path / "x.so").write_bytes(
        compiled(toolkit, "sm_80 compute_80 sm_90a compute_100f sm_100f", flags=flags)
    )
    assert cuobjdump.parsed(path) == cuobjdump.listed(path)
    assert cuobjdump.parsed(path)[1] == {("80", "9.0"), ("100f", "9.0")}


@pytest.mark.parametrize("chunk", [7, 4096, 1 << 20])
def test_leaving_kernels_out_of_the_spill_file_changes_no_fact(toolkit, tmp_path, monkeypatch, chunk):
    monkeypatch.setattr(sieve, "_SMALL", 2500)
    monkeypatch.setattr(sieve, "_SAMPLE", 0)
    data = compiled(toolkit, "sm_80 sm_90", "sm_80")
    with (tmp_path / "spill").open("w+b") as stream:
        source = sieve.sift((data[at : at + chunk] for at in range(0, len(data), chunk)), stream)
        sifted, whole = elf.read(source), elf.read(io.BytesIO(data))
    assert (len(source.holes), source.size) == (3, len(data))
    assert (sifted.images, replace(sifted, fatbins=())) == (whole.images, replace(whole, fatbins=()))


def test_the_fatbin_that_nvcc_adds_has_no_kernel(check):
    ran = check(["compute_80"], flags=["--arch", "sm_90"])
    assert (ran.found, ran.wheel["binaries"][0]["sass"], ran.wheel["binaries"][0]["ptx"]) == ([], [], ["compute_80"])
    assert ran.wheel["requires"]["built_with"] == "13.0"


def test_each_binary_and_each_fatbin_is_judged_alone(check):
    flags = ["--arch", "8.0,9.0"]
    assert check(["sm_80 sm_90"], flags=flags).found == []
    assert [f["binary"] for f in check(["sm_80 sm_90"], ["sm_80"], flags=flags).findings("missing-arch")] == [
        "demo/libb.so"
    ]
    assert check(["sm_80 sm_90", "sm_80"], flags=flags).found == ["error[missing-arch]"]


def test_a_fast_path_for_one_architecture_is_not_asked_to_serve_others(check):
    assert check(["sm_80 sm_90", "sm_90a"], flags=["--arch", "80,90"]).found == []
    assert check(["sm_75 sm_80 sm_90", "sm_75", "sm_80", "sm_90"], flags=["--arch", "75,80,90"]).found == []
    assert check(["sm_80", "sm_90"], flags=["--arch", "80"]).found == ["error[missing-arch]"]
    assert check(["sm_90a"], flags=["--arch", "80"]).found == ["error[missing-arch]"]


@pytest.mark.parametrize(
    ("image", "runs", "fails"),
    [
        (("sass", 80, ""), [80, 86, 89], [75, 87, 90]),
        (("sass", 87, ""), [87], [86, 89]),
        (("sass", 90, "a"), [90], [100]),
        (("sass", 100, "f"), [100, 103], [110, 120]),
        (("ptx", 80, ""), [80, 87, 120], [75]),
        (("ptx", 100, "a"), [100], [103]),
        (("ptx", 120, "f"), [120, 121], [100]),
    ],
)
def test_which_code_runs_where(image, runs, fails):
    assert [sm for sm in (*runs, *fails) if gpus.gpu(sm).accepts(*image)] == runs


def _with_isa(data, major, minor):
    """The PTX entry's header, as a later nvcc would write it."""
    data = bytearray(data)
    at = data.rindex(fatbin.START) + 16
    while struct.unpack_from("<H", data, at)[0] != 1:
        at += sum(struct.unpack_from("<IQ", data, at + 4))
    struct.pack_into("<HH", data, at + 24, minor, major)
    return bytes(data)


def test_ptx_too_new(offline, toolkit, tmp_path):
    path = wheel(tmp_path, "demo", files={"demo/liba.so": _with_isa(compiled(toolkit, "sm_80 compute_80"), 9, 2)})
    assert offline("check", path).found == ["warning[ptx-too-new]"]
    assert offline("check", path, "--driver", "580", "--arch", "90").found == ["error[ptx-too-new]"]
    assert offline("check", path, "--driver", "580", "--arch", "80").found == []
    assert offline("check", path, "--driver", "13.2", "--arch", "90").found == []
    hopper = next(row["drivers"] for row in offline("check", path).wheel["grid"] if row["arch"] == "sm_90")
    assert [hopper[driver] for driver in ("470", "575", "590", "595")] == ["n/a", "fails", "fails", "JIT"]


def test_driver_floor(check):
    assert check(["sm_80"], flags=["--driver", "575.51.03"]).found == ["error[driver-floor]"]
    assert check(["sm_80"], flags=["--driver", "580"]).found == []


def test_zstandard_raises_the_floor_of_cuda_12(offline, toolkit, tmp_path):
    data = compiled(toolkit, "sm_80 compute_80").replace(b"release 13.0", b"release 12.8")
    path = wheel(tmp_path, "demo", files={"demo/liba.so": data})
    (note,) = offline("check", path).findings("driver-floor")
    assert (note["severity"], "driver 550" in note["message"]) == ("note", True)
    assert offline("check", path, "--driver", "535", "--arch", "80").found == ["error[driver-floor]"]


def test_a_damaged_fatbin_is_corrupt(offline, toolkit, tmp_path):
    data = compiled(toolkit, "sm_80")
    at = data.rindex(fatbin.START) + 16 + 8
    path = wheel(tmp_path, "demo", files={"demo/liba.so": data[:at] + b"\xff" * 8 + data[at + 8 :]})
    assert offline("check", path).found == ["error[corrupt-binary]"]


def test_against_reports_what_is_lost(offline, toolkit, tmp_path):
    old = wheel(tmp_path, "demo", "1.0", {"demo/liba.so": compiled(toolkit, "sm_80 sm_90")})
    new = wheel(tmp_path, "demo", "2.0", {"demo/liba.so": compiled(toolkit, "sm_80")})
    ran = offline("check", new, "--against", old)
    assert (ran.found, ran.wheel["lost"]) == (["warning[lost-support]"], ["GPUs sm_90 have no usable code any more"])
    assert offline("check", old, "--against", new).wheel["lost"] == []
    older = wheel(
        tmp_path, "demo", "0.1", {"demo/liba.so": compiled(toolkit, "sm_80").replace(b"release 13.0", b"release 12.8")}
    )
    assert offline("check", new, "--against", older).wheel["lost"] == [
        "the oldest driver rises from 525 to 580",
        "the oldest CUDA rises from 12.0 to 13.0",
    ]


def test_markdown_has_the_grid(check):
    out = check(["sm_80 compute_80"], flags=["--format", "markdown"]).out
    rows = {line.split(" | ")[0]: line.strip(" |").split(" | ")[-1] for line in out.splitlines() if "(sm_" in line}
    assert [rows[f"| {name}"] for name in ("Turing (sm_75)", "Ada (sm_89)", "Hopper (sm_90)")] == [
        "fails",
        "native",
        "JIT",
    ]


@pytest.mark.parametrize("text", ["8.0", "80", "sm_80", "SM80", "8.0+PTX", "compute_80", "80-real"])
def test_spellings_of_an_architecture(text):
    assert gpus.parse(text).sm == 80


@pytest.mark.parametrize(
    ("parse", "text"),
    [(gpus.parse, "8"), (gpus.parse, "hopper"), (releases.parse_driver, "12.7"), (releases.parse_driver, "new")],
)
def test_what_is_no_architecture_or_driver(parse, text):
    with pytest.raises(InputError, match=text):
        parse(text)


@pytest.mark.parametrize(
    ("package", "version", "release"),
    [
        ("nvidia-cufft-cu12", "11.2.1.3", "12.4"),
        ("nvidia-cufft", "12.0.0.61", "13.0"),
        ("nvidia-cusparse", "12.7.9.17", "13.2"),
        ("nvidia-nvjitlink", "14.1.5", "14.1"),
        ("nvidia-nccl-cu12", "2.21.5", ""),
    ],
)
def test_the_release_of_a_package(package, version, release):
    assert releases.release_of(package, version) == release
