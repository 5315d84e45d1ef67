"""Test the check that a finished build used the CUDA that was asked for, and not another CUDA or none.

The rule `cpu-fallback` reports a wheel that lacks the project's GPU code, and `wrong-cuda` reports a wheel with code or
libraries of another CUDA. Either makes the exit code 1 if it is an error. `ship` is `build` followed by a repair and
tests of the wheel.

From the shared fixtures and helpers:
- `cuwheel` runs the command line in this process, and returns its exit code, output and JSON report.
- `offline_build` runs cuwheel with CUDA 13.0 in its cache and no package index. It finds only the wheels in the folder
  `links`.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `recording_project` writes a project whose backend compiles nothing. The backend runs build.sh if there is one, and
  returns a wheel that the test put into the project's folder.
- `read_recording` returns the variables and the packages that this backend saw.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `compile_library` compiles a shared library, and `library_versioned_by_soname` a stand-in for one of NVIDIA's.
- `compile_kernels(toolkit, "sm_90")` is a library with a kernel that the real CUDA 13.0 compiled.
- `toolkit` installs CUDA 13.0 from PyPI, and is its folder.
"""

import os
from pathlib import Path

import pytest

from tests.support.kernels import compile_kernels
from tests.support.kit import (
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    write_demo_wheel,
    write_wheel,
)
from tests.support.projects import KERNEL_SOURCE, read_recording, recording_project


@pytest.fixture
def cuda_project(tmp_path):
    """Return a project that has CUDA source. The test puts the wheel that it "builds" into its folder."""
    return recording_project(tmp_path / "demo", files={"kernel.cu": KERNEL_SOURCE})


@pytest.mark.parametrize(
    ("flags", "code", "findings", "wheels_written"),
    [
        (["--cuda", "13.0"], 1, ["error[cpu-fallback]"], 0),  # a flag asks for CUDA, so its absence is an error
        (["--arch", "90"], 1, ["error[cpu-fallback]"], 0),
        ([], 0, ["warning[cpu-fallback]"], 1),  # no flag asks for CUDA
        (["--cpu-only", "--arch", "90"], 0, [], 1),
    ],
)
def test_a_build_that_falls_back_to_the_cpu(offline_build, cuda_project, flags, code, findings, wheels_written):
    write_demo_wheel(cuda_project, compile_extension(), files={"demo/kernel.cu": KERNEL_SOURCE})

    ran = offline_build("ship", cuda_project, *flags)

    assert ran.code == code
    assert ran.found == findings
    assert len(list(Path().glob("wheelhouse/*.whl"))) == wheels_written


def test_a_fallback_names_the_variables_that_may_switch_cuda_on(offline_build, cuda_project):
    write_demo_wheel(cuda_project, compile_extension())
    (cuda_project / "setup.py").write_text(
        'os.environ.get("A_CUDA"), os.getenv("B_GPU"), os.environ["C_CUDA"] == "1", "D_GPU" in os.environ\n'
        'os.getenv("CUDA_HOME"), os.getenv("FORCE_CUDA"), os.getenv("DEBUG")\n'
        'os.environ["WRITTEN_CUDA"] = "1"\n'
    )
    (cuda_project / "options.cmake").write_text("if($ENV{E_CUDA})")
    (cuda_project / "run.py").write_text('os.getenv("AT_RUN_TIME_CUDA")')

    (finding,) = offline_build("build", cuda_project, "--cuda", "13.0").findings("cpu-fallback")

    assert "read A_CUDA, B_GPU, C_CUDA, D_GPU, E_CUDA from the environment" in finding["fix"]


@pytest.mark.parametrize(
    "files",
    [
        {"demo/kernel.cu": KERNEL_SOURCE},  # CUDA source, and no binary
        {"demo/kernel.ptx": "", "demo/liba.so": compile_library()},  # PTX, for the driver to compile
        # CuPy compiles the kernel.
        {"demo/a.py": "import cupy\nkernel = cupy.RawKernel('', 'a')", "demo/liba.so": compile_library()},
        # Python code names the CUDA source, as for torch's `load`.
        {
            "demo/a.py": "load(sources=['kernel.cu'])",
            "demo/kernel.cu": KERNEL_SOURCE,
            "demo/liba.so": compile_library(),
        },
        # A binary opens NVRTC, the run-time compiler.
        {"demo/liba.so": compile_library(code='void *dlopen(); void *f(void) { return dlopen("libnvrtc.so.13", 2); }')},
    ],
)
def test_a_wheel_that_compiles_kernels_at_run_time_is_not_a_cpu_fallback(offline_build, cuda_project, files):
    write_wheel(cuda_project, "demo", files=files)

    ran = offline_build("build", cuda_project, "--cuda", "13.0")

    assert ran.code == 0
    assert ran.found == []


def test_a_wheel_that_links_cuda_and_lacks_the_kernels_gets_a_warning(offline_build, cuda_project):
    write_demo_wheel(
        cuda_project, compile_extension("cudaFree", links=[library_versioned_by_soname("libcudart.so.13", "cudaFree")])
    )

    ran = offline_build("build", cuda_project, "--arch", "90")

    assert ran.code == 0
    assert ran.found == ["warning[cpu-fallback]"]


def test_cpu_only_hides_cuda_and_refuses_a_wheel_that_has_it(offline_build, cuda_project, toolkit, monkeypatch):
    monkeypatch.setenv("CUDA_HOME", str(toolkit))
    write_wheel(cuda_project, "demo", files={"demo/liba.so": compile_kernels(toolkit, "sm_90")})

    ran = offline_build("build", cuda_project, "--cpu-only")

    assert ran.code == 1
    assert ran.found == ["error[wrong-cuda]"]
    assert ran.step("toolkit")["status"] == "skipped"
    env = read_recording(cuda_project)["env"]
    assert "CUDA_HOME" not in env
    assert env["FORCE_CUDA"] == "0"


def test_objects_of_another_cuda_fail_the_build(cuwheel, cuda_project, toolkit):
    write_wheel(cuda_project, "demo", files={"demo/liba.so": compile_kernels(toolkit, "sm_90")})
    assert cuwheel("build", cuda_project, "--cuda", "13.0").found == []

    ran = cuwheel("build", cuda_project, "--cuda", "12.6", "-o", "second")

    assert ran.code == 1
    assert ran.found == ["error[wrong-cuda]"]
    assert not os.path.exists("second")
    assert ran.wheel["findings"][0]["message"].endswith("CUDA 12.6, and this binary has device code from CUDA 13.0.")
    env = read_recording(cuda_project)["env"]
    assert not os.path.exists(env["CARGO_TARGET_DIR"])
    assert not os.path.exists(env["SKBUILD_BUILD_DIR"])


def test_links_to_libraries_of_another_cuda_major_fail_the_build(offline_build, cuda_project):
    write_demo_wheel(
        cuda_project,
        compile_extension("cublasCreate_v2", links=[library_versioned_by_soname("libcublas.so.12", "cublasCreate_v2")]),
    )

    ran = offline_build("build", cuda_project)

    assert ran.code == 1
    assert "links the libraries of CUDA 12" in ran.findings("wrong-cuda")[0]["message"]
