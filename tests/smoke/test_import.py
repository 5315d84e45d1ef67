"""Test the real imports that `cuwheel smoke` makes of a Linux wheel.

Its step `smoke` installs and imports the wheel. `old-cuda` imports it with an old CUDA on LD_LIBRARY_PATH, and `lowest`
with the lowest versions of its dependencies. `prediction` compares these outcomes with the simulation of `cuwheel
check`.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- Exit code 1 means that the wheel failed, 2 means bad input, and 3 means a fault of the machine or the network.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- `cusparse_wheels` publishes a tiny cuSPARSE that needs nvJitLink 12.4, and nvJitLink 12.0.76 to 12.6.85.
  `uses_cusparse` writes a wheel that calls that cuSPARSE.
- `global_cuda` makes a folder for LD_LIBRARY_PATH, which plays a CUDA that is installed on the user's machine.
- `library_versioned_by_soname` compiles a library with symbol versions like NVIDIA's. `samples.fake_cublas` is one,
  with both cuBLAS functions.
"""

import os
import shutil
import sys
from pathlib import Path

import pytest

from cuwheel.smoke.under_test import PackageUnderTest
from tests.support import samples
from tests.support.kit import (
    EXTENSION_FILE,
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    run_checked,
    unzip_wheels,
    write_demo_wheel,
    write_wheel,
)
from tests.support.projects import own_backend_table, write_project
from tests.support.smoke_runs import step_statuses


@pytest.mark.parametrize(
    ("init", "expected_texts"),
    [
        ("import absent", ["No module named 'absent'"]),
        ("print('last words'); import os; os.abort()", ["signal 6 (Aborted)", "last words"]),
        ("raise SystemExit", ["SystemExit"]),  # exit code 0, but the import did not finish
        ("import time\ntime.sleep(600)", ['demo/__init__.py", line 2']),  # hangs, and the report says where
        (
            # Reading the address 0 crashes Python as it exits.
            "import atexit, ctypes; atexit.register(ctypes.string_at, 0)",
            ["after the import, Python was ended by signal 11"],
        ),
    ],
)
def test_a_failed_import_is_a_finding(offline, tmp_path, init, expected_texts):
    built = write_demo_wheel(tmp_path, compile_extension(), init=init)

    ran = offline("smoke", built, "--import-timeout", 3)

    assert ran.code == 1
    assert ran.found == ["error[import-failed]"]
    assert ran.step("gpu-test")["status"] == "skipped"
    for text in expected_texts:
        assert text in ran.findings("import-failed")[0]["message"]


def test_a_library_that_the_import_skips_must_load_if_it_is_the_only_binary(offline, tmp_path):
    unloadable = {"demo/libx.so": compile_library(calls=("cublasOld",), links=(samples.fake_cublas(),))}

    alone = offline("smoke", write_wheel(tmp_path / "a", "demo", files={"demo/__init__.py": "", **unloadable}))
    beside_extension = offline("smoke", write_demo_wheel(tmp_path / "b", compile_extension(), files=unloadable))

    assert "demo/libx.so does not load" in alone.findings("import-failed")[0]["message"]
    assert beside_extension.code == 0
    # The report's "scenarios" list what was skipped, such as an optional library that did not load.
    assert [scenario["name"] for scenario in beside_extension.wheel["scenarios"]] == ["loading demo/libx.so"]


def test_a_library_that_reaches_cuda_through_a_chain_of_others_is_loaded_too(offline, tmp_path):
    """liba.so needs libb.so, which needs libc2.so, which needs a cuBLAS that is not there."""
    inner = compile_library("libc2.so", calls=("cublasOld",), links=(samples.fake_cublas(),))
    middle = compile_library("libb.so", links=(inner,), rpath="$ORIGIN")
    outer = compile_library("liba.so", links=(middle,), rpath="$ORIGIN")
    files = {"demo/__init__.py": "", "demo/liba.so": outer, "demo/libb.so": middle, "demo/libc2.so": inner}

    ran = offline("smoke", write_wheel(tmp_path, "demo", files=files))

    assert "demo/liba.so does not load" in ran.findings("import-failed")[0]["message"]


def test_a_library_from_a_global_cuda_fails_if_a_dependency_has_it(offline, links, tmp_path, monkeypatch):
    samples.write_cublas_wheels(links)
    # LD_LIBRARY_PATH outranks a RUNPATH.
    built = samples.write_demo_using_cublas(tmp_path, runpath=samples.RPATH_TO_CUBLAS)

    (loaded,) = offline("smoke", built).wheel["libraries"]

    assert loaded["package"] == "nvidia-cublas-cu12"
    assert loaded["version"] == "12.6.0.22"

    # This cuBLAS reports the version 12.7.2, which no published wheel has.
    gives_version = "int cublasGetProperty(int which, int *out) { *out = (int[]){12, 7, 2}[which]; return 0; }"
    global_cuda = samples.global_cuda(
        tmp_path, libcublas=library_versioned_by_soname("libcublas.so.12", "cublasOld", code=gives_version)
    )
    monkeypatch.setenv("LD_LIBRARY_PATH", str(global_cuda))
    declared = offline("smoke", built)
    undeclared = offline("smoke", samples.write_demo_using_cublas(tmp_path / "other", requires=()))

    assert declared.wheel["libraries"] == [
        {"name": "libcublas.so.12", "path": f"{global_cuda}/libcublas.so.12", "package": None, "version": "12.7.2"}
    ]
    assert declared.code == 1
    assert declared.found == ["error[global-library]"]
    assert declared.step("prediction")["status"] == "passed"
    assert undeclared.code == 0
    assert undeclared.found == ["warning[global-library]"]


def test_an_old_global_cuda_is_tried(offline, links, tmp_path):
    samples.cusparse_wheels(links, needs="nvidia-nvjitlink-cu12>=12.4.99")
    built = samples.uses_cusparse(tmp_path)

    ran = offline("smoke", built)

    (finding,) = ran.findings("shadowable-library")
    assert ran.code == 1
    assert ran.found == ["error[shadowable-library]"]
    assert step_statuses(ran)["smoke"] == "passed"
    assert step_statuses(ran)["old-cuda"] == "failed"
    assert "nvidia-nvjitlink-cu12==12.0.76" in finding["message"]
    assert "nvJitLink_12_4" in finding["message"]
    assert finding["binary"] == f"demo/{EXTENSION_FILE}"
    assert finding["library"] == "libnvJitLink.so.12"
    assert offline("smoke", built, "--no-old-cuda").code == 0
    assert offline("smoke", built, "--fail-on", "never").code == 0

    patched = offline("smoke", offline("patch", built, "-o", "out").path)

    assert patched.found == []
    assert step_statuses(patched)["old-cuda"] == "passed"
    assert step_statuses(patched)["lowest"] == "passed"


def test_the_lowest_versions_are_tried_and_a_finding_can_be_silenced(offline, links, tmp_path):
    samples.write_cublas_wheels(links)
    built = samples.write_demo_using_cublas(tmp_path, "cublasNew", rpath=samples.RPATH_TO_CUBLAS)

    ran = offline("smoke", built)

    assert ran.code == 1
    assert ran.found == ["error[loose-bound]"]
    assert step_statuses(ran)["old-cuda"] == "passed"
    assert "With nvidia-cublas-cu12 12.0.1.189" in ran.findings("loose-bound")[0]["message"]

    Path("pyproject.toml").write_text('[[tool.cuwheel.ignore]]\nrule = "loose-bound"\nreason = "known"\n')

    assert offline("smoke", built).code == 0


def test_a_lower_bound_on_any_package_is_tried(offline, links, tmp_path):
    write_wheel(links, "helper", "1.0", {"helper.py": ""})
    write_wheel(links, "helper", "2.0", {"helper.py": "new = 1"})
    built = write_demo_wheel(tmp_path, compile_extension(), ["helper>=1"], init="from helper import new")

    ran = offline("smoke", built)

    assert ran.found == ["error[loose-bound]"]
    assert step_statuses(ran)["prediction"] == "passed"


def test_no_second_environment_is_made_if_the_lowest_versions_were_tested(offline, links, tmp_path, monkeypatch):
    write_wheel(links, "helper", "1.0", {"helper.py": ""})
    write_wheel(links, "helper", "2.0", {"helper.py": ""})
    built = write_demo_wheel(tmp_path, compile_extension(), ["helper>=2"])
    created = []
    create_environment = PackageUnderTest.create_environment

    def note_and_create(under_test, folder_name):
        created.append(folder_name)
        return create_environment(under_test, folder_name)

    monkeypatch.setattr(PackageUnderTest, "create_environment", note_and_create)

    ran = offline("smoke", built)

    assert step_statuses(ran)["lowest"] == "skipped"
    assert created == ["environment"]


def test_a_disagreement_with_the_prediction_of_check_is_reported(offline, links, tmp_path):
    """The package preloads cuBLAS in a way that `cuwheel check` cannot see in its source code."""
    samples.write_cublas_wheels(links)
    preload = "import ctypes; ctypes.CDLL(__path__[0] + '/../nvidia/cublas/lib/libcublas.so.12')"
    init = f"exec(bytes.fromhex('{preload.encode().hex()}'))\nfrom . import _core\n"

    ran = offline("smoke", samples.write_demo_using_cublas(tmp_path, init=init), "--no-lowest", "--no-old-cuda")

    assert ran.code == 0
    assert ran.found == ["warning[check-disagrees]"]
    assert "predicted to fail (libcublas.so.12 is not found), and worked" in ran.step("prediction")["reason"]


def test_an_existing_environment_is_used_as_it_is(offline, links, tmp_path):
    cublas_wheels = samples.write_cublas_wheels(links)
    run_checked(sys.executable, "-m", "venv", "--without-pip", "env")
    site = unzip_wheels(next(tmp_path.glob("env/lib/*/site-packages")), cublas_wheels["12.4.2.65"])

    from_wheel = offline(
        "smoke", samples.write_demo_using_cublas(tmp_path, rpath=samples.RPATH_TO_CUBLAS), "--python", "env"
    )

    assert from_wheel.code == 0
    assert from_wheel.wheel["libraries"][0]["version"] == "12.4.2.65"
    assert step_statuses(from_wheel)["lowest"] == "skipped"

    files_before = sorted(site.rglob("*"))
    as_installed = offline("smoke", "demo", "--python", "env/bin/python")

    assert as_installed.code == 0
    assert as_installed.wheel["path"] == str(site / "demo-1.0.dist-info")
    assert as_installed.wheel["libraries"] == from_wheel.wheel["libraries"]
    assert sorted(site.rglob("*")) == files_before


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_a_python_that_is_not_a_program_is_refused(offline):
    assert offline("smoke", "demo", "--python", os.devnull).code == 2


def test_a_dependency_that_does_not_build_is_named_with_its_first_error(offline, links, tmp_path):
    output = "CMake Error: no GPU was detected\n" + "-- a later line\n" * 30
    files = {
        "pyproject.toml": own_backend_table() + "[project]\nname = 'helper'\nversion = '1.0'\n",
        "backend.py": f"def build_wheel(*arguments):\n    raise SystemExit({output!r})\n",
    }
    source = write_project(tmp_path / "helper-1.0", files)
    shutil.make_archive(links / "helper-1.0", "gztar", tmp_path, source.name)

    ran = offline("smoke", write_demo_wheel(tmp_path, compile_extension(), ["helper"]))

    assert ran.code == 3
    assert "helper==1.0 has no wheel for this Python" in ran.err
    assert "CMake Error: no GPU was detected" in ran.err
    assert "`cuwheel ship helper==1.0 -o deps`, and give --find-links deps" in ran.err
