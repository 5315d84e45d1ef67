"""Test `cuwheel combine`, which joins the builds of one release into one wheel. A part is a wheel that it is given.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. Exit code 2 means bad input.
- A run's `wheel` is its report on the first wheel, and `path` is that wheel's file.
- `wrap_with_cache` packs an extension module into a wheel, and runs `cuwheel wrap` on that.
- `extension_calling` is an extension module with a function such as `use_cublas`. `write_where_pip_would` installs a
  stand-in for that library, which answers 1300 if it is of CUDA 13.
"""

import csv
import sys
import zipfile
from pathlib import Path

import pytest

from cuwheel.combine import combine
from cuwheel.config import Settings
from tests.support import dlls
from tests.support.kit import (
    compile_extension,
    compile_library,
    read_member,
    read_requires_dist,
    record_hash,
    run_checked,
    run_python,
    unzip_wheels,
    write_wheel,
)
from tests.support.standins import write_where_pip_would
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, extension_calling

MANYLINUX = "py3-none-manylinux_2_28_x86_64"


def part(folder, version="1.0", *, files=None, tag=MANYLINUX, **options):
    """Write a part into a folder of its own. It has the shared module, and a file that is named after the folder."""
    members = {"demo/__init__.py": "shared = 1\n", f"demo/{folder}.txt": folder, **(files or {})}
    return write_wheel(folder, "demo", version, members, tag=tag, **options)


def with_metadata(path, *lines):
    """Add lines to the top of a wheel's METADATA, and return its path."""
    with zipfile.ZipFile(path) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in contents.items():
            added = "".join(f"{line}\n" for line in lines).encode() if name.endswith("/METADATA") else b""
            archive.writestr(name, added + content)
    return path


def names_of(ran):
    """Return the file names of the wheels that a run wrote."""
    assert ran.code == 0, ran.err
    return [Path(entry["path"]).name for entry in ran.json["wheels"]]


def refusal(offline, *arguments):
    """Run `combine`, which must refuse and write nothing, and return its message."""
    ran = offline("combine", *arguments)
    assert ran.code == 2
    assert not Path("wheelhouse").exists()
    return ran.json["error"]


def test_pip_installs_the_combined_wheel_with_every_builds_files(offline, tmp_path):
    cpu = part(
        "cpu", "1.0+cpu", files={"demo/libx_cpu.so": compile_library(), "demo-1.0+cpu.data/scripts/tool": "#!python\n"}
    )
    cuda_files = {"demo/libx_cuda128.so": compile_library(defines=("gpu",)), "demo-1.0+cu128.data/purelib/more.py": ""}
    cuda = part("cuda", "1.0+cu128", files=cuda_files)

    ran = offline("combine", cpu, cuda)

    assert names_of(ran) == [f"demo-1.0-{MANYLINUX}.whl"]
    assert [source["path"] for source in ran.wheel["combined_from"]] == [str(cpu), str(cuda)]
    run_checked(sys._base_executable, "-m", "pip", "install", "--no-index", "--target", "site", ran.path)
    code = """
import ctypes, demo, importlib.metadata, more
print(importlib.metadata.version("demo"), ctypes.CDLL(f"{demo.__path__[0]}/libx_cuda128.so").gpu())
"""
    assert run_python(code, tmp_path / "site").stdout == "1.0 1\n"
    assert Path("site/demo/libx_cpu.so").stat().st_mode & 0o100
    assert Path("site/bin/tool").exists()

    with zipfile.ZipFile(ran.path) as archive:
        rows = list(csv.reader(archive.read("demo-1.0.dist-info/RECORD").decode().splitlines()))
        assert [row[0] for row in rows] == archive.namelist()
        for name, hash_text, size in rows[:-1]:
            assert (hash_text, int(size)) == (record_hash(archive.read(name)), len(archive.read(name)))


def test_members_are_not_compressed_again_and_the_bytes_are_reproducible(tmp_path):
    text = {"demo/text.txt": "compressible " * 1000}
    parts = [part("stored", files=text, method=zipfile.ZIP_STORED), part("deflated")]

    first, second = (combine(parts, tmp_path / name, Settings(no_index=True)).wheels[0].path for name in "ab")
    again = combine([first], tmp_path / "c", Settings(no_index=True)).wheels[0].path

    assert Path(first).read_bytes() == Path(second).read_bytes() == Path(again).read_bytes()
    with zipfile.ZipFile(first) as archive:
        assert archive.getinfo("demo/text.txt").compress_type == zipfile.ZIP_STORED
        assert archive.getinfo("demo/deflated.txt").compress_type == zipfile.ZIP_DEFLATED


@pytest.mark.parametrize(
    ("first", "second", "tag", "message"),
    [
        ("demo/libx.so", "demo/libx.so", MANYLINUX, "demo/libx.so differs between a/"),
        ("demo/x.py", "demo-1.0.data/purelib/demo/x.py", MANYLINUX, "demo/x.py differs"),
        ("demo/X.txt", "demo/x.txt", dlls.WINDOWS, "demo/x.txt differs"),
        ("demo/x", "demo/x/y.py", MANYLINUX, "demo/x is a file in a/"),
        ("demo-1.0.dist-info/entry_points.txt", "demo-1.0.dist-info/entry_points.txt", MANYLINUX, "entry_points.txt"),
    ],
)
def test_files_that_clash_are_refused_by_name(offline, first, second, tag, message):
    parts = [part("a", files={first: "one"}, tag=tag), part("b", files={second: "two"}, tag=tag)]

    assert message in refusal(offline, *parts)


def test_files_with_one_size_and_checksum_still_clash(offline):
    """These two words have the same CRC-32."""
    parts = [part("a", files={"demo/x.txt": "plumless"}), part("b", files={"demo/x.txt": "buckeroo"})]

    assert "demo/x.txt differs" in refusal(offline, *parts)


def test_first_wins_takes_the_first_copy_and_each_repair_log_is_kept(offline):
    """--first-wins names files that may differ between parts. The repair log is the SBOM that auditwheel leaves."""
    log = "demo-1.0.dist-info/sboms/auditwheel.cdx.json"
    top_level = "demo-1.0.dist-info/top_level.txt"
    parts = [part(name, files={"demo/built.txt": name, log: name, top_level: f"demo\n{name}\n"}) for name in "ab"]

    combined = offline("combine", *parts, "--first-wins", "built.*").path

    assert read_member(combined, "demo/built.txt") == b"a"
    assert [read_member(combined, name) for name in (log, log.replace("audit", "2-audit"))] == [b"a", b"b"]
    assert read_member(combined, top_level) == b"demo\na\nb\n"


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (["py3-none-manylinux_2_28_x86_64", "py3-none-manylinux2014_x86_64"], ["py3-none-manylinux_2_28_x86_64"]),
        (
            ["py3-none-manylinux_2_17_x86_64.manylinux_2_34_x86_64", "py3-none-manylinux_2_28_x86_64"],
            ["py3-none-manylinux_2_28_x86_64"],
        ),
        (["py3-none-manylinux_2_28_x86_64", "py3-none-linux_x86_64"], ["py3-none-linux_x86_64"]),
        (["py3-none-any", "cp312-cp312-win_amd64"], ["cp312-cp312-win_amd64"]),
        (["cp39-abi3-win_amd64", "cp311-abi3-win_amd64"], ["cp311-abi3-win_amd64"]),
        (["py3-none-macosx_14_0_arm64", "py3-none-macosx_11_0_arm64"], ["py3-none-macosx_14_0_arm64"]),
        (
            ["cp310-abi3-win_amd64", "cp311-cp311-win_amd64", "cp312-cp312-win_amd64"],
            ["cp311-cp311-win_amd64", "cp312-cp312-win_amd64"],
        ),
    ],
)
def test_the_tag_promises_only_what_every_part_does(offline, tags, expected):
    ran = offline("combine", *(part(f"part{number}", tag=tag) for number, tag in enumerate(tags)))

    assert names_of(ran) == [f"demo-1.0-{tag}.whl" for tag in expected]
    assert all(len(entry["combined_from"]) == 2 for entry in ran.json["wheels"])
    assert f"Tag: {expected[0]}\n" in read_member(ran.path, "demo-1.0.dist-info/WHEEL").decode()


@pytest.mark.parametrize(
    "tags",
    [
        ["py3-none-manylinux_2_28_x86_64", "py3-none-manylinux_2_28_aarch64"],
        ["py3-none-manylinux_2_28_x86_64", "py3-none-musllinux_1_2_x86_64"],
        ["cp313-cp313-win_amd64", "cp313-cp313t-win_amd64"],
        ["cp312-abi3-win_amd64", "cp311-cp311-win_amd64"],
    ],
)
def test_wheels_for_different_users_stay_apart(offline, tags):
    ran = offline("combine", *(part(f"part{number}", tag=tag) for number, tag in enumerate(tags)))

    assert names_of(ran) == [f"demo-1.0-{tag}.whl" for tag in tags]


@pytest.mark.parametrize(
    ("labels", "expected"),
    [
        (["cu126", "cuda12.8.1", "rocm6.4", "xpu", "cpu"], ["1.0"]),
        (["cu126torch2.9", "cputorch2.9", "cu126torch2.8"], ["1.0+torch2.9", "1.0+torch2.8"]),
        (["pt29cu126", "pt29cpu"], ["1.0+pt29"]),
        (["cu12torch2.9cxx11abitrue", "cu13torch2.9cxx11abitrue"], ["1.0+torch2.9cxx11abitrue"]),
        (["g1a2b3c.cu126", "g1a2b3c.cpu"], ["1.0+g1a2b3c"]),
    ],
)
def test_a_label_loses_its_backend_and_keeps_the_rest(offline, labels, expected):
    """A label is the local part of a version. Its backend is what the build computes with: a CPU, CUDA, ROCm or XPU."""
    ran = offline("combine", *(part(label, f"1.0+{label}") for label in labels))

    assert names_of(ran) == [f"demo-{version}-{MANYLINUX}.whl" for version in expected]


@pytest.mark.parametrize(("name", "version"), [("demo", "1.1"), ("demo", "1.0+g1a2b3c"), ("demo-cu12", "1.0")])
def test_another_release_is_refused(offline, name, version):
    assert "not builds of one release" in refusal(offline, part("a"), write_wheel("b", name, version, tag=MANYLINUX))


def test_a_part_is_never_overwritten(offline):
    first = part("a")
    before = first.read_bytes()

    assert "would be overwritten" in refusal(offline, first, part("b"), "-o", "a")
    assert first.read_bytes() == before


def test_the_combined_wheel_requires_what_any_part_does(offline):
    cpu = part("cpu", requires=["numpy>=1.20", 'pytest; extra == "test"'], extras=["test"])
    cuda = part("cuda", requires=["NumPy<3", "nvidia-cublas", 'cupy; extra == "gpu"'], extras=["gpu"])
    with_metadata(cpu, "Requires-Python: >=3.9")
    with_metadata(cuda, "Requires-Python: <3.15")

    ran = offline("combine", cpu, cuda)

    lines = read_member(ran.path, "demo-1.0.dist-info/METADATA").decode().splitlines()
    expected = ["numpy<3,>=1.20", 'pytest; extra == "test"', "nvidia-cublas", 'cupy; extra == "gpu"']
    assert read_requires_dist(ran.path) == expected
    assert {"Provides-Extra: test", "Provides-Extra: gpu", "Requires-Python: <3.15,>=3.9", "A fixture."} <= set(lines)
    assert "require nvidia-cublas of every user" in [edit["change"] for edit in ran.wheel["edits"]]


@pytest.mark.parametrize(
    ("first", "second", "message"),
    [
        ("Requires-Dist: cuda-toolkit==12.*", "Requires-Dist: cuda_toolkit>=13", "no version meets both"),
        ("Requires-Python: <3.11", "Requires-Python: >=3.11", "no version meets all"),
        ("License: MIT", "License: BSD", "differs in License"),
    ],
)
def test_metadata_that_contradicts_itself_is_refused(offline, first, second, message):
    assert message in refusal(offline, with_metadata(part("a"), first), with_metadata(part("b"), second))


def test_builds_without_pythons_abi_become_one_wheel_for_every_python(offline):
    first = part("a", files={"demo/liba.so": compile_library()}, tag="cp311-cp311-linux_x86_64")
    second = part("b", files={"demo/libb.so": compile_library()}, tag="cp312-cp312-linux_x86_64")

    assert names_of(offline("combine", first, second, "--py3-none")) == ["demo-1.0-py3-none-linux_x86_64.whl"]


@pytest.mark.parametrize(
    ("make_files", "platform", "message"),
    [
        (lambda: {"demo/_core.so": compile_extension()}, "linux_x86_64", "demo/_core.so imports PyModule_Create2"),
        (
            lambda: {"demo/liba.so": compile_library(links=(compile_library("libpython3.12.so.1.0"),))},
            "linux_x86_64",
            "links libpy",
        ),
        (
            lambda: {"demo/a.dll": dlls.compile_dll("a.dll", imports={"python312.dll": ["f"]})},
            "win_amd64",
            "links python312",
        ),
        (lambda: {"demo/a.pyc": "bytecode"}, "linux_x86_64", "one version of Python only"),
        (lambda: {"demo/a.dylib": "unread"}, "macosx_14_0_arm64", "only the binaries of Linux and Windows"),
    ],
)
def test_a_wheel_that_uses_pythons_abi_is_not_retagged(offline, make_files, platform, message):
    assert message in refusal(offline, part("a", files=make_files(), tag=f"cp312-cp312-{platform}"), "--py3-none")


def test_wrapped_parts_keep_their_wrappers_and_records(offline, wrap_with_cache, tmp_path):
    """A wrapper is the library that `cuwheel wrap` adds, which opens the user's cuBLAS at the first call."""
    wrapped = wrap_with_cache(extension_calling("cublas"))

    combined = offline("combine", write_wheel("cpu", "demo", files={"demo/libcpu.so": compile_library()}), wrapped).path

    site = unzip_wheels(tmp_path / "site", combined)
    write_where_pip_would(site, "cublas", 13)
    record = "demo-1.0.dist-info/cuwheel-wrap.json"
    assert run_python(CODE_TO_LOAD_EXTENSION + "print(core.use_cublas())", site).stdout == "1300\n"
    assert read_member(combined, record) == read_member(wrapped, record)


@pytest.mark.parametrize(("pattern", "hint"), [("x.txt,y.txt", "once for each"), ("emo/x.txt", "its whole path")])
def test_a_pattern_that_matches_nothing_gets_a_hint_beside_the_refusal(offline, pattern, hint):
    parts = [part(name, files={"demo/x.txt": name}) for name in "ab"]

    ran = offline("combine", *parts, "--first-wins", pattern, "--first-wins", "METADATA", "--format", "text")

    assert ran.code == 2
    assert ran.out.count("matches no file") == 1
    assert hint in ran.out
