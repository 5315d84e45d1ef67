"""Test how `cuwheel check` treats a Linux wheel's dependencies, extras and settings, and what its report says.

A scenario, in the report, is one set of conditions that the check tried, such as installing an extra.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run has an exit `code` and a `json` report. `wheel` is the report's first wheel, and `path` is that wheel's file.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `library` and `extension` compile a shared library and an extension module. `package` puts an extension module into
  the wheel `demo`, as `demo._core`.
- `import_error` really imports `demo` with the given wheels installed, and returns the error or an empty string.
- `cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `uses_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `TO_CUBLAS` is its search path to cuBLAS.
"""

import sys

import pytest

from tests.support.kit import extension, import_error, library, library_versioned_by_soname, package, wheel
from tests.support.samples import CUBLAS_MEMBER, TO_CUBLAS, cublas, cublas_wheels, uses_cublas

ZIG_FOR_AARCH64 = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-nostdlib", "-O1")


@pytest.mark.quick
def test_a_healthy_wheel_has_no_errors_or_warnings(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=TO_CUBLAS)

    ran = offline("check", path)

    assert ran.code == 0
    assert ran.found == []
    assert ran.wheel["tree"][0]["needs"] == [
        {"name": "libcublas.so.12", "origin": "nvidia-cublas-cu12 12.6.0.22", "how": "RPATH", "needs": []}
    ]
    assert ran.wheel["requires"]["packages"] == {"nvidia-cublas-cu12": "12.0.1.189"}
    assert import_error(tmp_path, path, provider) == ""


@pytest.mark.quick
def test_each_extra_is_tried(offline, links, tmp_path):
    cublas_wheels(links)
    files = {"demo/_blas.abi3.so": library(calls=("cublasNew",), links=(cublas(),), module="_blas", rpath=TO_CUBLAS)}
    requires = ["nvidia-cublas-cu12; extra == 'blas'", "no-such-package; extra == 'dev'"]
    path = package(tmp_path, extension(), requires, files=files, extras=["blas", "dev"])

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
    cublas_wheels(links)
    path = uses_cublas(tmp_path)
    assert offline("check", path).code == 1

    (tmp_path / "pyproject.toml").write_text(f"[tool.cuwheel]\n{setting}")

    assert offline("check", path).found == expected


@pytest.mark.quick
def test_a_dependency_cycle_does_not_loop_forever(offline, links, tmp_path):
    wheel(links, "a", requires=["b"])
    wheel(links, "b", requires=["a", "demo"])

    ran = offline("check", package(tmp_path, extension(), ["a"]))

    assert ran.wheel["dependencies"] == {"a": "1.0", "b": "1.0"}


@pytest.mark.parametrize(("rpath", "expected"), [(TO_CUBLAS, []), (None, ["error[unreachable-library]"])])
def test_an_aarch64_wheel_is_checked_with_aarch64_dependencies_on_any_host(offline, links, tmp_path, rpath, expected):
    tag = "py3-none-manylinux2014_aarch64"
    arm_cublas = library_versioned_by_soname("libcublas.so.12", "cublasOld", compiler=ZIG_FOR_AARCH64)
    wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {CUBLAS_MEMBER: arm_cublas}, tag=tag)
    cublas_wheels(links)  # for x86-64, and newer
    binary = extension("cublasOld", links=[arm_cublas], rpath=rpath, compiler=ZIG_FOR_AARCH64)

    ran = offline("check", package(tmp_path, binary, ["nvidia-cublas-cu12"], tag=tag))

    assert ran.found == expected
    assert ran.wheel["dependencies"] == {"nvidia-cublas-cu12": "12.4.2.65"}
