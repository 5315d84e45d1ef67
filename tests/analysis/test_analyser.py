"""Test how `cuwheel check` treats a Linux wheel's dependencies, extras and settings, and what its report says.

A scenario, in the report, is one set of conditions that the check tried, such as installing an extra.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a `json` report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- Exit code 1 means that a fault was found or a step failed.
"""

import sys

import pytest

from tests.support.kit import (
    compile_extension,
    compile_library,
    install_and_get_error,
    library_versioned_by_soname,
    write_demo_wheel,
    write_wheel,
)
from tests.support.samples import (
    CUBLAS_MEMBER,
    RPATH_TO_CUBLAS,
    fake_cublas,
    write_cublas_wheels,
    write_demo_using_cublas,
)

ZIG_FOR_AARCH64 = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-nostdlib", "-O1")


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_healthy_wheel_has_no_errors_or_warnings(offline, links, tmp_path):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    path = write_demo_using_cublas(tmp_path, rpath=RPATH_TO_CUBLAS)

    ran = offline("check", path)

    assert ran.code == 0
    assert ran.found == []
    # The tree shows what each binary loads, from where, and how it was found. `requires` has the oldest version of each
    # NVIDIA package that works.
    assert ran.wheel["tree"][0]["needs"] == [
        {"name": "libcublas.so.12", "origin": "nvidia-cublas-cu12 12.6.0.22", "how": "RPATH", "needs": []}
    ]
    assert ran.wheel["requires"]["packages"] == {"nvidia-cublas-cu12": "12.0.1.189"}
    assert install_and_get_error(tmp_path, path, provider) == ""


@pytest.mark.quick
def test_each_extra_is_tried(offline, links, tmp_path):
    write_cublas_wheels(links)
    files = {
        "demo/_blas.abi3.so": compile_library(
            calls=("cublasNew",), links=(fake_cublas(),), module="_blas", rpath=RPATH_TO_CUBLAS
        )
    }
    requires = ["nvidia-cublas-cu12; extra == 'blas'", "no-such-package; extra == 'dev'"]
    path = write_demo_wheel(tmp_path, compile_extension(), requires, files=files, extras=["blas", "dev"])

    ran = offline("check", path)

    statuses = {scenario["name"]: scenario["status"] for scenario in ran.wheel["scenarios"]}
    assert ran.findings("loose-bound")[0]["message"].startswith("[blas]")
    assert statuses["extra dev"] == "skipped"
    assert offline("check", path, "--extra", "blas").found == ["error[loose-bound]"]
    assert "did you mean blas?" in offline("check", path, "--extra", "blass").err


@pytest.mark.quick
@pytest.mark.parametrize(
    ("setting", "expected"),
    [('preload = ["libcublas.so.12"]', []), ('optional = ["demo/_core*"]', ["warning[unreachable-library]"])],
)
def test_settings_can_declare_a_preloaded_library_or_an_optional_binary(offline, links, tmp_path, setting, expected):
    write_cublas_wheels(links)
    path = write_demo_using_cublas(tmp_path)
    assert offline("check", path).code == 1

    (tmp_path / "pyproject.toml").write_text(f"[tool.cuwheel]\n{setting}")

    assert offline("check", path).found == expected


@pytest.mark.quick
def test_a_dependency_cycle_does_not_loop_forever(offline, links, tmp_path):
    write_wheel(links, "a", requires=["b"])
    write_wheel(links, "b", requires=["a", "demo"])

    ran = offline("check", write_demo_wheel(tmp_path, compile_extension(), ["a"]))

    assert ran.wheel["dependencies"] == {"a": "1.0", "b": "1.0"}


@pytest.mark.parametrize(("rpath", "expected"), [(RPATH_TO_CUBLAS, []), (None, ["error[unreachable-library]"])])
def test_an_aarch64_wheel_is_checked_with_aarch64_dependencies_on_any_host(offline, links, tmp_path, rpath, expected):
    tag = "py3-none-manylinux2014_aarch64"
    arm_cublas = library_versioned_by_soname("libcublas.so.12", "cublasOld", compiler=ZIG_FOR_AARCH64)
    write_wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {CUBLAS_MEMBER: arm_cublas}, tag=tag)
    write_cublas_wheels(links)  # for x86-64, and newer
    binary = compile_extension("cublasOld", links=[arm_cublas], rpath=rpath, compiler=ZIG_FOR_AARCH64)

    ran = offline("check", write_demo_wheel(tmp_path, binary, ["nvidia-cublas-cu12"], tag=tag))

    assert ran.found == expected
    assert ran.wheel["dependencies"] == {"nvidia-cublas-cu12": "12.4.2.65"}
