"""Test `cuwheel smoke` for one cell of a test matrix: one CUDA version (--with-cuda) and one Python (--with-python).

`cuwheel smoke` installs a wheel, imports it and, with a GPU, runs it. It reports in named steps. A wrapped wheel
chooses its CUDA major, such as 12 or 13, at run time.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- Exit code 1 means that the wheel failed, and 2 means bad input.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `standins.compile_standin` builds a tiny copy of one of NVIDIA's libraries, and `pip_path` says where pip installs it.
"""

import sys
from pathlib import Path

import pytest

from tests.support import samples, standins
from tests.support.kit import compile_extension, write_demo_wheel, write_wheel


def publish_standin_cublas(links, package_name, major, versions):
    """Release a stand-in for the cuBLAS of one CUDA major, in each of these versions."""
    files = {standins.pip_path(name, major): standins.compile_standin(name, major) for name in ("cublas", "cublasLt")}
    for version in versions:
        write_wheel(links, package_name, version, files)


@pytest.fixture
def smoke(offline, links):
    """Publish the cuBLAS of several CUDA releases, and return a function that runs `smoke` against them."""
    publish_standin_cublas(links, "nvidia-cublas-cu12", 12, ["12.4.2.65", "12.4.5.8", "12.5.2.13", "12.6.0.22"])
    publish_standin_cublas(links, "nvidia-cublas", 13, ["13.0.0.19"])
    # The flags skip two more imports: at the lowest versions, and with an old CUDA on the search path.
    return lambda *flags: offline("smoke", "--no-lowest", "--no-old-cuda", *flags)


@pytest.fixture
def cuda12_wheel():
    """Return a wheel that links and requires the cuBLAS of CUDA 12."""
    libraries = [standins.compile_standin("cublas", 12), standins.compile_standin("cublasLt", 12)]
    binary = compile_extension("cublasCreate_v2", links=libraries, rpath=samples.RPATH_TO_CUBLAS)
    return write_demo_wheel("dist", binary, ["nvidia-cublas-cu12"])


def test_the_installed_libraries_belong_to_the_requested_cuda_release(smoke, cuda12_wheel):
    # Each CUDA version gets the newest cuBLAS that belongs to it.
    cublas_of_release = {"12.4": "12.4.5.8", "12.5.1": "12.5.2.13", "12": "12.6.0.22"}
    for cuda, expected_version in cublas_of_release.items():
        ran = smoke(cuda12_wheel, "--with-cuda", cuda)

        assert ran.code == 0
        assert {library["version"] for library in ran.wheel["libraries"]} == {expected_version}


def test_a_wheel_that_loads_another_major_fails(smoke, cuda12_wheel):
    ran = smoke(cuda12_wheel, "--with-cuda", "13")

    assert ran.code == 1
    assert ran.step("with-cuda")["reason"].endswith("loaded nvidia-cublas-cu12 12.6.0.22")


def test_a_wrapped_wheel_gets_the_major_that_is_asked_for(smoke, cuwheel, cuda12_wheel):
    wrapped = cuwheel("wrap", cuda12_wheel, "--majors", "12,13", "--default-major", "13", "--no-index").path

    for cuda, expected_package in {"12": "nvidia-cublas-cu12", "13": "nvidia-cublas"}.items():
        ran = smoke(wrapped, "--with-cuda", cuda)

        assert {library["package"] for library in ran.wheel["libraries"]} == {expected_package}
        assert ran.step("with-cuda")["status"] == "passed"


def test_only_a_wheel_for_the_requested_python_is_tested(smoke):
    this_python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    # Wheels for this Python, for its free-threaded build, and for Python 3.7.
    for tags in (f"{this_python}-{this_python}", f"{this_python}-{this_python}t", "cp37-cp37m"):
        write_demo_wheel("dist", compile_extension(), tag=f"{tags}-linux_x86_64")

    whole_folder = smoke("dist", "--with-python", this_python)
    only_another_python = smoke("dist/*cp37m*", "--with-python", this_python)

    tested_names = [Path(tested["path"]).name for tested in whole_folder.json["wheels"]]
    assert tested_names == [f"demo-1.0-{this_python}-{this_python}-linux_x86_64.whl"]
    assert only_another_python.code == 2
    assert "cannot be installed on this machine with Python" in only_another_python.err
