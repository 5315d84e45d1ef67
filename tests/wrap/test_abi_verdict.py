"""Test which CUDA majors `cuwheel wrap` finds safe for a Linux wheel, and how it tells which one built the wheel.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. A major is safe if every function that the
wheel imports has the same ABI there, according to cuwheel's catalog of NVIDIA's headers.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- `wheel_calling` writes the wheel `demo`, whose extension module imports the given functions from one library.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `compile_standin` builds a tiny copy of one of NVIDIA's libraries.
- Exit code 1 means that a fault was found or a step failed.
"""

import pytest

from cuwheel.catalog import abi
from tests.support.kit import (
    EXTENSION_FILE,
    PRINT_LOADED_LIBRARIES,
    compile_extension,
    library_versioned_by_soname,
    run_python,
    unzip_wheels,
    write_demo_wheel,
)
from tests.support.standins import caller_source, compile_standin
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, requirements_of, wheel_calling


@pytest.mark.parametrize(
    ("soname", "function", "majors", "unsafe_major", "reason"),
    [
        ("libcusparse.so.11", "cusparseScsrsv2_solve", "11,12", 12, "cusparseScsrsv2_solve was removed in CUDA 12"),
        ("libcublas.so.12", "cublasSgemm_v2_64", "11,12", 11, "cublasSgemm_v2_64 does not exist in CUDA 11"),
        ("libnvrtc.so.12", "nvrtcGetNVVM", "12,13", 13, "nvrtcGetNVVM was removed in CUDA 13"),
        ("libnvJitLink.so.12", "__nvJitLinkCreate_12_6", "11,12", 11, "CUDA 11 has no nvJitLink"),
        # A made-up function, whose ABI cannot be compared.
        ("libcublas.so.12", "cublasSecret", "12,13", 13, "cublasSecret is not in cuwheel's catalog of CUDA 12"),
        # CUDA 14 is unknown, first as the major to run with, and then as the major of the build.
        ("libcublas.so.13", "cublasCreate_v2", "13,14", 14, "catalog does not have cublas of CUDA 14"),
        ("libcublas.so.14", "cublasCreate_v2", "13,14", 13, "catalog does not have cublas of CUDA 14"),
        (
            "libcublasLt.so.11",
            "cublasLtMatmulPreferenceInit_internal",  # takes a struct whose size changed in CUDA 12
            "11,12",
            12,
            "takes cublasLtMatmulPreferenceOpaque_t, which is `size 80 align 8 {0:u64[10]}` in cublasLt 11.11.3.6 and",
        ),
    ],
)
def test_an_unsafe_major_is_refused_if_asked_for_and_otherwise_left_out(
    run_wrap, tmp_path, soname, function, majors, unsafe_major, reason
):
    built = wheel_calling(tmp_path, soname, function)

    refused = run_wrap(built, "--majors", majors)

    (finding,) = refused.findings("abi-mismatch")
    assert refused.code == 1
    assert finding["binary"] == f"demo/{EXTENSION_FILE}"
    assert finding["library"] == soname
    assert reason in finding["message"]
    assert not (tmp_path / "out").exists()

    (report,) = run_wrap(built).wheel["wrapping"]

    assert unsafe_major not in report["majors"]
    assert report["built_for"] in report["majors"]


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_one_unsafe_wheel_stops_all_from_being_written(run_wrap, tmp_path):
    wheel_calling(tmp_path / "in", "libcusparse.so.11", "cusparseCreate", name="fine")
    wheel_calling(tmp_path / "in", "libcusparse.so.11", "cusparseScsrsv2_solve", name="unsafe")

    ran = run_wrap(tmp_path / "in", "--majors", "11,12")

    assert ran.code == 1
    assert not (tmp_path / "out").exists()


def test_removed_enumerators_are_listed(run_wrap, tmp_path):
    built = wheel_calling(tmp_path, "libcusparse.so.11", "cusparseCreate", "cusparseSpMV")

    (report,) = run_wrap(built, "--majors", "11,12").wheel["wrapping"]
    as_text = run_wrap(built, "--format", "text").out

    removed = ["CUSPARSE_COOMV_ALG", "CUSPARSE_CSRMV_ALG1", "CUSPARSE_CSRMV_ALG2", "CUSPARSE_MV_ALG_DEFAULT"]
    assert report["majors"] == [11, 12]
    assert report["removed_enumerators"] == {"12": removed}
    assert "CUSPARSE_CSRMV_ALG2" in as_text


@pytest.mark.quick
def test_prototypes_structs_and_enum_values_each_decide_the_verdict():
    """NVIDIA has changed no prototype of these libraries yet, so this catalog is made up."""
    # Each definition maps to the letters of the releases that have it.
    releases = {"a": {"major": 1, "version": "1.0"}, "b": {"major": 2, "version": "2.0"}}
    functions = {
        "wider": {"i32(i32)": "a", "i32(i64)": "b"},  # a parameter's type changes
        "nested": {"i32(outer*)": "ab"},  # a struct changes, which the parameter's struct points to
        "renumbered": {"i32(mode)": "ab"},  # an enumerator's value changes
        "same": {"i32(handle*)": "ab"},
    }
    structs = {"outer": {"{0:inner*}": "ab"}, "inner": {"{0:i32}": "a", "{0:f32}": "b"}}
    enumerators = {"mode.FAST": {"0": "a", "1": "b"}}
    catalog = abi.Abi("x", releases, functions, structs, enumerators)

    differences = [catalog.difference(name, 1, 2) for name in functions]

    assert differences == [
        "wider is `i32(i32)` in x 1.0 and `i32(i64)` in x 2.0",
        "nested takes inner, which is `{0:i32}` in x 1.0 and `{0:f32}` in x 2.0",
        "renumbered takes FAST, which is `0` in x 1.0 and `1` in x 2.0",
        "",
    ]


def test_a_library_whose_variable_is_imported_stays_linked(run_wrap, tmp_path):
    links = [compile_standin("cufft", 12, code="int cufftTable = 5;"), compile_standin("cublas", 12)]
    code = caller_source("cufft", "cublas") + "extern int cufftTable; int table(void) { return cufftTable; }"
    built = write_demo_wheel(tmp_path, compile_extension(links=links, code=code), ["nvidia-cufft-cu12"])

    refused = run_wrap(built, "--majors", "12,13")
    wrapped = run_wrap(built)

    assert "cufftTable is a variable" in refused.findings("abi-mismatch")[0]["message"]
    assert "libcufft.so.11" in wrapped.wheel["binaries"][0]["needs"]
    assert wrapped.wheel["wrapping"][0]["majors"] == [12]
    assert "nvidia-cufft-cu12" in requirements_of(wrapped.path)


@pytest.mark.parametrize(("requires", "major"), [([], None), (["nvidia-cusparse"], 13), (["nvidia-cusparse-cu12"], 12)])
def test_requirements_tell_the_major_where_the_soname_does_not(run_wrap, tmp_path, requires, major):
    """CUDA 12 and 13 both have libcusparse.so.12. NVIDIA's package for CUDA 13 has no suffix such as `-cu12`."""
    built = wheel_calling(tmp_path, "libcusparse.so.12", "cusparseCreate", requires=requires)

    ran = run_wrap(built)

    assert ran.wheel["wrapping"][0]["built_for"] == major


@pytest.mark.parametrize(
    ("soname", "requirements"),
    [("libcublas.so.10", []), ("libcublas.so.14", ['nvidia-cublas<15,>=14; extra == "cu14"'])],
)
def test_a_wheel_of_a_major_outside_the_catalog_is_wrapped_for_that_major_only(
    run_wrap, tmp_path, soname, requirements
):
    cublas = tmp_path / "cuda" / soname
    cublas.parent.mkdir()
    cublas.write_bytes(library_versioned_by_soname(soname, "cublasCreate_v2"))

    ran = run_wrap(wheel_calling(tmp_path, soname, "cublasCreate_v2"))
    site = unzip_wheels(tmp_path / "site", ran.path)
    # CUWHEEL_USE tells the wrapper which folder to search.
    called = run_python(
        f"{CODE_TO_LOAD_EXTENSION}print(core.entry()){PRINT_LOADED_LIBRARIES}", site, CUWHEEL_USE=cublas.parent
    )

    assert called.stdout.count(str(cublas)) == 1
    assert requirements_of(ran.path) == requirements


@pytest.mark.quick
def test_an_nvrtc_whose_soname_names_a_minor_release_is_not_wrapped(run_wrap, tmp_path):
    ran = run_wrap(wheel_calling(tmp_path, "libnvrtc.so.11.1", "nvrtcVersion"))

    assert ran.step("wrap")["status"] == "skipped"
