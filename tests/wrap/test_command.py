"""Test `cuwheel wrap` on Linux wheels: its flags, its output, and how the other commands treat a wrapped wheel.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The wheel gets an extra such as `cu12` for
each major.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `wheel_calling` writes the wheel `demo`, whose extension module imports the given functions from one library.
- `compile_standin(name, major)` builds a tiny copy of one of NVIDIA's libraries. Its one working function returns the
  CUDA major times 100; `entry=False` leaves that function out.
- The wheel's function `use_<name>` calls the library of that name, and returns the library's answer.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `write_where_pip_would` writes a stand-in where pip would put it, and `publish_cublas` publishes one as a wheel.
- `extension_calling` builds an extension module with such functions. The rule `loose-bound` means that the wheel allows
  a version of a dependency that is too old for it.
"""

import json
import shutil
import zipfile

import pytest

from cuwheel.wrap import compilation
from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    read_member,
    run_python,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.standins import caller_source, compile_standin, write_where_pip_would
from tests.support.wrapping import (
    CODE_TO_LOAD_EXTENSION,
    extension_calling,
    publish_cublas,
    requirements_of,
    wheel_calling,
)

WRAP_RECORD = "demo-1.0.dist-info/cuwheel-wrap.json"  # where wrap records what it did


@pytest.mark.quick  # fast, and needs no download, Wine or act
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--majors", "twelve"], "not a CUDA major"),
        (["--majors", "12", "--default-major", "13"], "would run with 12"),
        (["--wrap-only", "*.dll"], "no binary that matches"),
    ],
)
def test_bad_flags_are_refused(run_wrap, tmp_path, flags, message):
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2")

    ran = run_wrap(built, *flags)

    assert ran.code == 2
    assert message in ran.err
    assert not (tmp_path / "out").exists()


@pytest.mark.quick
def test_a_symbol_that_is_not_a_c_name_never_reaches_the_compiler(run_wrap, tmp_path):
    binary = compile_extension("cublasSum", links=[library_versioned_by_soname("libcublas.so.13", "cublasSum")])
    # A name of the same length, whose quote and backslash would break the wrapper's generated source.
    built = write_demo_wheel(tmp_path, binary.replace(b"cublasSum", b'cublas"\\x'))

    ran = run_wrap(built)

    assert ran.code == 1
    assert "no C function" in ran.err


def test_wrapping_is_reproducible_and_wrapping_again_changes_nothing(run_wrap, tmp_path):
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"])

    first = run_wrap(built, "--majors", "12,13", folder="one")
    shutil.rmtree(tmp_path / "cache/wrappers-1")  # so that the wrapper is compiled again
    second = run_wrap(built, "--majors", "12,13", folder="two")
    wrapped_twice = run_wrap(first.path, "--majors", "12,13", folder="three")
    with_another_major = run_wrap(first.path, "--majors", "11,12")

    assert first.path.read_bytes() == second.path.read_bytes() == wrapped_twice.path.read_bytes()
    assert wrapped_twice.step("wrap")["status"] == "skipped"
    assert "wrapped already" in with_another_major.err


def test_a_wrapper_is_compiled_again_only_if_its_inputs_change_or_its_cached_copy_is_damaged(
    run_wrap, tmp_path, monkeypatch
):
    built = wheel_calling(tmp_path, "libcublas.so.12", "cublasCreate_v2", requires=["nvidia-cublas-cu12"])
    first = run_wrap(built, "--majors", "12,13").path.read_bytes()
    (record,) = (tmp_path / "cache/wrappers-1").iterdir()
    compiles = []
    link = compilation._link_for_linux
    monkeypatch.setattr(compilation, "_link_for_linux", lambda *args: compiles.append(args) or link(*args))

    assert run_wrap(built, "--majors", "12,13").path.read_bytes() == first
    assert not compiles

    damaged = bytearray(record.read_bytes())
    damaged[len(damaged) // 2] ^= 1
    record.write_bytes(damaged)
    assert run_wrap(built, "--majors", "12,13").path.read_bytes() == first
    assert len(compiles) == 1

    run_wrap(built, "--majors", "12")
    assert len(compiles) == 2

    monkeypatch.setattr(compilation, "_zig_version", lambda: "another")
    run_wrap(built, "--majors", "12")
    assert len(compiles) == 3


def test_a_binary_that_calls_a_library_it_does_not_link_still_works(run_wrap, tmp_path):
    """The extension module calls cuBLASLt without linking it. It gets it through libinner.so, which links cuBLAS."""
    inner = compile_library("libinner.so", calls=("cublasCreate_v2",), links=(compile_standin("cublas", 12),))
    binary = compile_extension(links=[inner], code=caller_source("cublasLt"), runpath="$ORIGIN")
    built = write_demo_wheel(tmp_path, binary, files={"demo/libinner.so": inner})

    site = unzip_wheels(tmp_path / "site", run_wrap(built).path)
    write_where_pip_would(site, "cublas", 13)

    assert run_python(CODE_TO_LOAD_EXTENSION + "print(core.use_cublasLt())", site).stdout == "1300\n"


def test_libraries_for_each_cuda_keep_their_names_and_redundant_ones_are_reported(run_wrap, tmp_path):
    """A library is redundant if another has all its exports, and now runs with its CUDA major too."""

    def build_for(major, *exports):
        return compile_library(defines=exports, calls=("cublasCreate_v2",), links=(compile_standin("cublas", major),))

    files = {
        "demo/libx_cuda118.so": build_for(11, "run", "legacy"),
        "demo/libx_cuda126.so": build_for(12, "run", "fast"),
        "demo/libx_cuda130.so": build_for(13, "run", "fast"),
    }
    built = write_wheel(tmp_path, "demo", files=files, requires=["nvidia-cublas-cu11"])

    all_wrapped = run_wrap(built, "--majors", "12,13").wheel

    assert [report["majors"] for report in all_wrapped["wrapping"]] == [[11, 12, 13], [12, 13], [12, 13]]
    assert all_wrapped["redundant"] == [{"binary": "demo/libx_cuda130.so", "replaced_by": "demo/libx_cuda126.so"}]

    one_wrapped = run_wrap(built, "--wrap-only", "*_cuda126.so", folder="one").path

    changed = [name for name, content in files.items() if read_member(one_wrapped, name) != content]
    assert changed == ["demo/libx_cuda126.so"]
    assert "nvidia-cublas-cu11" in requirements_of(one_wrapped)


@pytest.fixture
def wheel_for_12_and_13(run_wrap, links, tmp_path):
    """Return a wheel that is wrapped for cuBLAS of CUDA 12 and 13, both of which are published."""
    wrapped = run_wrap(write_demo_wheel(tmp_path, extension_calling("cublas")), "--majors", "12,13").path
    publish_cublas(links, 12, "12.8.4.1")
    publish_cublas(links, 13, "13.1.0.3")
    return wrapped


def test_check_understands_a_wrapped_wheel_and_patch_fixes_its_bounds(wheel_for_12_and_13, offline, links):
    checked = offline("check", wheel_for_12_and_13).wheel

    assert checked["findings"] == []
    assert checked["requires"]["majors"] == [12, 13]

    publish_cublas(links, 13, "13.0.0.19", entry=False)  # an older release that lacks the wheel's function
    (finding,) = offline("check", wheel_for_12_and_13).findings("loose-bound")
    patched = offline("patch", wheel_for_12_and_13, "-o", "patched").path

    assert finding["message"].startswith("[cu13] With nvidia-cublas 13.0.0.19")
    assert 'nvidia-cublas<14,>=13.1.0.3; extra == "cu13"' in requirements_of(patched)


def test_smoke_understands_a_wrapped_wheel(wheel_for_12_and_13, offline):
    with_extra = offline("smoke", wheel_for_12_and_13, "--extra", "cu12")
    without_extra = offline("smoke", wheel_for_12_and_13)

    assert [(loaded["name"], loaded["package"]) for loaded in with_extra.wheel["libraries"]] == [
        ("libcublas.so.12", "nvidia-cublas-cu12"),
        ("libcublasLt.so.12", "nvidia-cublas-cu12"),
    ]
    assert without_extra.step("smoke")["status"] == "passed"


def test_a_record_without_majors_is_still_understood(run_wrap, offline, links, tmp_path):
    """The first format had only four fields, and such a wheel required its libraries directly, with no extras."""
    wrapped = run_wrap(wheel_calling(tmp_path, "libcublas.so.13", "cublasCreate_v2"), "--majors", "13").path
    with zipfile.ZipFile(wrapped) as archive:
        files = {name: archive.read(name) for name in archive.namelist() if "dist-info" not in name}
    (entry,) = json.loads(read_member(wrapped, WRAP_RECORD))["libraries"]
    old_entry = {field: entry[field] for field in ("wrapper", "library", "symbols", "importers")}
    files[WRAP_RECORD] = json.dumps({"schema": 1, "libraries": [old_entry]})
    publish_cublas(links, 13, "13.1.0.3")

    undeclared = offline("check", write_wheel(tmp_path / "a", "demo", files=files))
    declared = offline("check", write_wheel(tmp_path / "b", "demo", files=files, requires=["nvidia-cublas"]))

    assert undeclared.found == ["error[missing-library]"]
    assert declared.found == []
