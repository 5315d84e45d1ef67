"""Test the rule `missing-library`: a needed Linux library is not in the wheel, in a dependency or on the system.

The finding is only a warning for an optional binary, which `import demo` does not load.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index and an empty cache.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- Exit code 1 means that a fault was found or a step failed.
"""

import pytest

from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    install_and_get_error,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import RPATH_TO_CUBLAS, write_demo_using_cublas

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
ERROR = ["error[missing-library]"]


def test_the_fix_names_nvidias_package(offline, tmp_path):
    path = write_demo_using_cublas(tmp_path, requires=(), rpath=RPATH_TO_CUBLAS)

    ran = offline("check", path)

    (finding,) = ran.findings("missing-library")
    assert ran.code == 1
    assert finding["severity"] == "error"
    assert finding["binary"] == f"demo/{EXTENSION_FILE}"
    assert finding["library"] == "libcublas.so.12"
    assert "nvidia-cublas-cu12" in finding["fix"]
    assert "libcublas.so.12: cannot open" in install_and_get_error(tmp_path, path)


# manylinux allows a wheel to rely on the system's zlib, but not on its OpenMP runtime.
@pytest.mark.parametrize(("name", "expected"), [("libz.so.1", []), ("libgomp.so.1", ERROR)])
def test_only_the_manylinux_libraries_count_as_the_platform(offline, tmp_path, name, expected):
    path = write_demo_wheel(tmp_path, compile_extension(links=[compile_library(name)]))

    assert offline("check", path).found == expected


def test_a_module_that_the_import_never_needs_is_optional(offline, tmp_path):
    files = {"demo/_extra.abi3.so": compile_library(links=(compile_library("libnccl.so.2"),), module="_extra")}
    path = write_demo_wheel(tmp_path, compile_extension(), files=files)

    ran = offline("check", path)

    assert ran.code == 0
    assert ran.found == ["warning[missing-library]"]
    assert offline("check", path, "--fail-on", "warning").code == 1


def test_no_module_is_optional_if_the_import_loads_none(offline, tmp_path):
    files = {"demo/_extra.abi3.so": compile_library(links=(compile_library("libnccl.so.2"),), module="_extra")}
    path = write_demo_wheel(tmp_path, compile_extension(), init="", files=files)

    assert offline("check", path).found == ERROR


@pytest.mark.parametrize(("sibling", "expected"), [("cuda128", []), ("plain", ERROR)])
def test_a_rocm_build_need_not_load_if_the_wheel_also_has_a_cuda_build(offline, tmp_path, sibling, expected):
    hipblas = compile_library("libhipblas.so.3", defines=("hipblasCreate",))
    files = {
        "demo/__init__.py": "",
        "demo/libx_rocm72.so": compile_library(calls=("hipblasCreate",), links=(hipblas,)),
        f"demo/libx_{sibling}.so": compile_library(),
    }

    assert offline("check", write_wheel(tmp_path, "demo", files=files)).found == expected
