"""Test wrapped Linux wheels with NVIDIA's real libraries from the package index. No GPU is needed.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. The wrapper's `cuwheel_bind_all` opens
every library at once, and returns 0 if nothing is missing.

From the shared fixtures and helpers:
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `write_driver` writes a stand-in for the NVIDIA driver. Its version 12060 means CUDA 12.6.
- `compile_standin` builds a tiny library to link against, and `extension_calling` an extension module that links
  several.
- `pip_path` says where pip installs a library, and `libraries_of` names the libraries that a major has.
- `read_dynamic_entries` reads a binary's dynamic section. `run_python` runs code with the given folders on its path.
"""

import shutil
from pathlib import Path

import pytest

from tests.support.kit import (
    EXTENSION_FILE,
    PRINT_LOADED_LIBRARIES,
    compile_extension,
    read_dynamic_entries,
    run_python,
    unzip_wheels,
    uv_install,
    write_demo_wheel,
)
from tests.support.standins import compile_standin, libraries_of, pip_path, write_driver
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, extension_calling

ASKS_CUBLAS_MAJOR = """
int cublasGetProperty(int, int *);
int cublas_major(void) { int major = 0; cublasGetProperty(0, &major); return major; }
"""
CUBLAS_PINS = {11: "nvidia-cublas-cu11==11.11.3.6", 12: "nvidia-cublas-cu12==12.6.4.1", 13: "nvidia-cublas==13.1.0.3"}
# With their dependencies, these have every library that can be wrapped.
PACKAGES = ("nvidia-cusolver", "nvidia-cusparse", "nvidia-cufft", "nvidia-curand", "nvidia-cuda-nvrtc")
PACKAGE_SUFFIXES = {11: "-cu11", 12: "-cu12", 13: ""}


def test_one_binary_reaches_real_cublas_11_12_and_13(run_wrap, tmp_path):
    built = write_demo_wheel(tmp_path, compile_extension(links=[compile_standin("cublas", 12)], code=ASKS_CUBLAS_MAJOR))

    site = unzip_wheels(tmp_path / "site", run_wrap(built, "--majors", "11,12,13").path)

    assert [name for name in read_dynamic_entries(site / "demo" / EXTENSION_FILE)["NEEDED"] if "cublas" in name] == []
    for major, pin in CUBLAS_PINS.items():
        nvidia_site = uv_install(tmp_path / str(major), pin)
        called = run_python(
            f"{CODE_TO_LOAD_EXTENSION}print(core.cublas_major()){PRINT_LOADED_LIBRARIES}", site, nvidia_site
        )
        printed, *mapped = called.stdout.splitlines()
        assert printed == str(major)
        assert [path for path in mapped if "libcublas." in path] == [str(nvidia_site / pip_path("cublas", major))]


@pytest.mark.slow
@pytest.mark.parametrize("major", [11, 12, 13])
def test_each_real_library_is_recognised_by_the_version_that_it_reports(run_wrap, tmp_path, major):
    """Every major is installed, so the wrapper must tell apart libraries that have one SONAME in several majors."""
    names = libraries_of(major)
    site = unzip_wheels(tmp_path / "site", run_wrap(write_demo_wheel(tmp_path, extension_calling(*names))).path)
    wrapper = next(site.glob("demo.libs/*"))
    nvidia_sites = {}
    for installed_major, suffix in PACKAGE_SUFFIXES.items():
        requirements = [name + suffix for name in PACKAGES]
        nvidia_sites[installed_major] = uv_install(tmp_path / f"real/{installed_major}", *requirements)
    driver_folder = write_driver(tmp_path / "driver", major * 1000)  # a driver for this major

    bind_all = f"import ctypes, demo; print(ctypes.CDLL('{wrapper}').cuwheel_bind_all()){PRINT_LOADED_LIBRARIES}"
    bound = run_python(bind_all, site, *nvidia_sites.values(), LD_LIBRARY_PATH=driver_folder)

    absent_count, *mapped = bound.stdout.splitlines()
    real_libraries = {path for path in mapped if "/real/" in path and "builtins" not in path}
    assert absent_count == "0"
    assert real_libraries == {str(nvidia_sites[major] / pip_path(name, major)) for name in names}
    shutil.rmtree(tmp_path / "real")  # gigabytes


@pytest.mark.slow
@pytest.mark.parametrize(("version", "machine"), [("0.50.2", "x86_64"), ("0.46.1", "aarch64")])
def test_bitsandbytes_is_wrapped_whole_and_patch_fixes_the_rest(cuwheel, version, machine):
    ran = cuwheel("wrap", f"bitsandbytes=={version}", "--platform", f"manylinux_2_28_{machine}", "-o", "out")

    for binary in ran.wheel["binaries"]:
        assert [name for name in binary["needs"] if name.startswith(("libcublas", "libcusparse", "libcudart."))] == []
    assert all(13 in report["majors"] for report in ran.wheel["wrapping"])

    Path("pins.txt").write_text("torch==2.11.0")
    findings = cuwheel("patch", ran.path, "--constraint", "pins.txt", "-o", "patched").wheel["findings"]

    # What may remain is a warning that an extra clashes with torch.
    assert [finding for finding in findings if finding["binary"] or finding["severity"] == "error"] == []
