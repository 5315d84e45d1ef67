"""Test the rule `too-large`, and the sizes that `check` reports.

`offline` runs a command line with no package index. `fatbins` writes fatbins, the containers of GPU code, and puts them
into libraries. The services' limits are lowered here, so that the wheels can be small.

A run's `found` lists its errors and warnings as `severity[rule]`. `--against` names an older wheel to compare with.
PyPI takes no wheel with a local version such as `+cu128`. `only_loopback` leaves no source but those that a test names.

Among the fixtures, `cuwheel` runs a command line in this process. `serve` starts an HTTP server on loopback.

Exit code 2 means that the input is bad.
"""

import functools
import http.server
import random
import zipfile

import pytest

from cuwheel.analysis.rules import too_large
from tests.support import dlls
from tests.support.fatbins import code, dll_with_fatbins, elf_with_fatbins, fatbin, fatbin_entry
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
LIMIT = 200_000


def wheel_of(size, folder="dist", **options):
    """Write a wheel that takes a few kB more than `size`."""
    return write_demo_wheel(
        folder, compile_extension(), files={"demo/weights": random.Random(0).randbytes(size)}, **options
    )


@pytest.fixture
def low_limits(monkeypatch):
    monkeypatch.setattr(too_large, "PYPI_LIMIT", LIMIT)
    monkeypatch.setattr(too_large, "GITHUB_LIMIT", 5 * LIMIT)


@pytest.mark.parametrize(
    ("size", "version", "flags", "expected"),
    [
        (170_000, "1.0", (), None),
        (180_000, "1.0", (), ("warning", "PyPI")),
        (300_000, "1.0", (), ("warning", "PyPI")),
        (400_000, "1.0", (), ("note", "PyPI")),
        (300_000, "1.0+cu128", (), None),
        (300_000, "1.0", ("--max-wheel-size", "400k"), None),
        (300_000, "1.0", ("--max-wheel-size", "none"), None),
        (900_000, "1.0+cu128", (), ("warning", "GitHub")),
        (100_000, "1.0+cu128", ("--max-wheel-size", "100k"), ("error", "max-wheel-size")),
    ],
)
def test_a_limit_is_named_only_where_it_can_apply(offline, low_limits, size, version, flags, expected):
    ran = offline("check", wheel_of(size, version=version), *flags)

    findings = ran.findings("too-large")
    if expected is None:
        assert findings == []
    else:
        severity, limit = expected
        assert [finding["severity"] for finding in findings] == [severity]
        assert limit in findings[0]["message"]
        assert ran.code == (severity == "error")


def test_a_size_that_an_index_has_taken_gets_no_warning(cuwheel, only_loopback, serve, low_limits, tmp_path):
    wheel_of(300_000, "served", version="0.9")
    address = serve(functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served"))
    index = ("--no-index", "--find-links", f"http://{address}/")

    assert cuwheel("check", "demo==0.9", *index).found == []
    assert cuwheel("check", "demo==0.9", "--max-wheel-size", "100k", *index).found == ["error[too-large]"]
    assert cuwheel("check", wheel_of(250_000), "--against", "demo==0.9", *index).found == []
    assert cuwheel("check", wheel_of(350_000), "--against", "demo==0.9", *index).found == ["warning[too-large]"]


def test_a_bad_size_is_refused(offline):
    assert offline("check", wheel_of(0), "--max-wheel-size", "big").code == 2


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_the_bytes_are_counted_by_binary_and_by_architecture(offline, system):
    # `code` makes up GPU code, from a name and a number of lines.
    # `fatbin_entry` makes the image for one target from that, and `compression=0` stores it uncompressed.
    ampere = code("a", 900)
    hopper = code("b", 100)
    first = fatbin(fatbin_entry("sm_80", ampere, compression=0), fatbin_entry("compute_90", hopper, compression=0))
    second = fatbin(fatbin_entry("sm_80", ampere, compression=0))
    if system == "linux":
        name = "demo/libdemo.so"
        wheel = write_demo_wheel("dist", compile_extension(), files={name: elf_with_fatbins(first, second)})
    else:
        name = "demo/demo.dll"
        wheel = dlls.wheel("dist", "demo", files={name: dll_with_fatbins(first, second)})
    with zipfile.ZipFile(wheel) as archive:
        info = archive.getinfo(name)
        installed_bytes = sum(member.file_size for member in archive.infolist())
    architectures = {"sm_80": 2 * len(ampere), "compute_90": len(hopper)}

    for _ in ("read", "cached"):
        size = offline("check", wheel).wheel["size"]

        assert (size["bytes"], size["installed_bytes"]) == (wheel.stat().st_size, installed_bytes)
        assert size["architectures"] == architectures
        assert size["binaries"][0] == {
            "path": name,
            "bytes": info.compress_size,
            "installed_bytes": info.file_size,
            "architectures": architectures,
        }


@pytest.mark.parametrize("output_format", ["text", "markdown"])
def test_against_shows_the_growth(offline, output_format):
    old = wheel_of(1_000_000, "old")

    ran = offline("check", wheel_of(1_500_000), "--against", old, "--format", output_format)

    assert "1.5 MB (+50% from 1.0 MB)" in ran.out.replace("\\", "")


def test_against_another_projects_wheel_gets_a_warning(offline):
    new = write_wheel("new", "demo", "2.0")

    assert "another project" in offline("check", new, "--against", write_wheel("other", "other")).json["warnings"][0]
    assert not offline("check", new, "--against", write_wheel("old", "demo")).json.get("warnings")
