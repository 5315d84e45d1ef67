"""Test the rule `mixed-cuda-majors`: the binaries need one CUDA major, but a dependency or the name has another.

A major is the first number of a CUDA version, such as 12 for 12.4.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `fake_cublas` builds a stand-in for the cuBLAS of CUDA 12, and `write_cublas_wheels` publishes it.
- `library_versioned_by_soname` compiles a stand-in for any of NVIDIA's libraries. `RPATH_TO_CUBLAS` is the search path
  from `demo` to cuBLAS.
"""

import pytest

from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import RPATH_TO_CUBLAS, fake_cublas, write_cublas_wheels

ERROR = ["error[mixed-cuda-majors]"]
RUNTIME_PACKAGES = {12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}
RUNTIME_MEMBERS = {12: "nvidia/cuda_runtime/lib/libcudart.so.12", 13: "nvidia/cu13/lib/libcudart.so.13"}


def cudart(major):
    """Return a stand-in for the CUDA runtime."""
    return library_versioned_by_soname(f"libcudart.so.{major}", "cudaFree")


def write_framework(links, version, major):
    """Write a release of `framework`, which, like torch, requires and preloads the runtime of one CUDA major."""
    member = RUNTIME_MEMBERS[major]
    write_wheel(links, RUNTIME_PACKAGES[major], f"{major}.0.1", {member: cudart(major)})
    init = f"import ctypes, os\nctypes.CDLL(os.path.join(os.path.dirname(__file__), '../{member}'))"
    write_wheel(links, "framework", version, {"framework/__init__.py": init}, [RUNTIME_PACKAGES[major]])


@pytest.mark.parametrize(
    ("major", "bound", "expected"), [(12, "", ERROR), (12, "<2", []), (13, "", ERROR), (13, ">=2", [])]
)
def test_a_framework_must_be_bounded_to_releases_with_the_wheels_cuda_major(
    offline, links, tmp_path, major, bound, expected
):
    write_framework(links, "1.0", major=12)
    write_framework(links, "2.0", major=13)
    binary = compile_extension("cudaFree", links=[cudart(major)])
    path = write_demo_wheel(tmp_path, binary, [f"framework{bound}"], init="import framework\nfrom . import _core")

    assert offline("check", path).found == expected


@pytest.mark.parametrize(("majors", "expected"), [((11, 12, 13), []), ((11, 13), ERROR)])
def test_a_wheel_with_a_library_for_each_major_needs_only_one_that_matches(offline, links, tmp_path, majors, expected):
    write_framework(links, "1.0", major=12)
    init = (
        "import ctypes, os, framework\n"
        "ctypes.CDLL(os.path.join(os.path.dirname(__file__), f'libops_cuda{framework.v}.so'))"
    )
    files = {"demo/__init__.py": init}
    for major in majors:
        files[f"demo/libops_cuda{major}0.so"] = compile_library(calls=("cudaFree",), links=(cudart(major),))
    path = write_wheel(tmp_path, "demo", files=files, requires=["framework"])

    assert offline("check", path).found == expected


@pytest.mark.parametrize(
    ("name", "version", "expected"), [("demo-cu13", "1", ERROR), ("demo", "1+cu118", ERROR), ("demo-cuda12x", "1", [])]
)
def test_a_cuda_major_in_the_name_or_version_must_match_the_binaries(offline, links, tmp_path, name, version, expected):
    write_cublas_wheels(links)
    binary = compile_extension("cublasOld", links=[fake_cublas()], rpath=RPATH_TO_CUBLAS)
    path = write_demo_wheel(tmp_path, binary, ["nvidia-cublas-cu12"], name=name, version=version)

    assert offline("check", path).found == expected


@pytest.mark.parametrize(("major", "expected"), [(13, ["warning[mixed-cuda-majors]"]), (12, [])])
def test_a_library_of_another_major_that_loads_is_a_warning(offline, links, tmp_path, major, expected):
    curand = library_versioned_by_soname("libcurand.so.10", "curandCreateGenerator")
    package, version = {12: ("nvidia-curand-cu12", "10.3.7.77"), 13: ("nvidia-curand", "10.4.0.35")}[major]
    write_wheel(links, package, version, {"nvidia/curand/lib/libcurand.so.10": curand})
    write_wheel(links, RUNTIME_PACKAGES[12], "12.0.1", {RUNTIME_MEMBERS[12]: cudart(12)})
    rpath = "$ORIGIN/../nvidia/curand/lib:$ORIGIN/../nvidia/cuda_runtime/lib"
    binary = compile_extension("cudaFree", links=[cudart(12), curand], rpath=rpath)

    assert offline("check", write_demo_wheel(tmp_path, binary, [package, RUNTIME_PACKAGES[12]])).found == expected
