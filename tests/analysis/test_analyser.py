"""What the analysis of a Linux wheel does around the rules: its dependencies, extras, settings and summary."""

import sys

import pytest

from tests.support.kit import extension, import_error, library, nvidia, package, wheel
from tests.support.samples import CUBLAS_MEMBER, TO_CUBLAS, cublas, cublas_wheels, uses_cublas

ZIG_FOR_AARCH64 = (sys.executable, "-m", "ziglang", "cc", "-target", "aarch64-linux-gnu.2.17", "-nostdlib", "-O1")


@pytest.mark.quick
def test_a_healthy_wheel_is_quiet(offline, links, tmp_path):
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
def test_settings_state_what_cannot_be_read(offline, links, tmp_path, setting, expected):
    cublas_wheels(links)
    path = uses_cublas(tmp_path)
    assert offline("check", path).code == 1

    (tmp_path / "pyproject.toml").write_text(f"[tool.cuwheel]\n{setting}")

    assert offline("check", path).found == expected


@pytest.mark.quick
def test_a_dependency_cycle_ends(offline, links, tmp_path):
    wheel(links, "a", requires=["b"])
    wheel(links, "b", requires=["a", "demo"])

    ran = offline("check", package(tmp_path, extension(), ["a"]))

    assert ran.wheel["dependencies"] == {"a": "1.0", "b": "1.0"}


@pytest.mark.parametrize(("rpath", "expected"), [(TO_CUBLAS, []), (None, ["error[unreachable-library]"])])
def test_aarch64_from_any_host(offline, links, tmp_path, rpath, expected):
    tag = "py3-none-manylinux2014_aarch64"
    arm_cublas = nvidia("libcublas.so.12", "cublasOld", compiler=ZIG_FOR_AARCH64)
    wheel(links, "nvidia-cublas-cu12", "12.4.2.65", {CUBLAS_MEMBER: arm_cublas}, tag=tag)
    cublas_wheels(links)  # for x86-64, and newer
    binary = extension("cublasOld", links=[arm_cublas], rpath=rpath, compiler=ZIG_FOR_AARCH64)

    ran = offline("check", package(tmp_path, binary, ["nvidia-cublas-cu12"], tag=tag))

    assert ran.found == expected
    assert ran.wheel["dependencies"] == {"nvidia-cublas-cu12": "12.4.2.65"}
