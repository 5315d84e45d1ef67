"""Test how `cuwheel wrap` gives a Linux wheel a private copy of the CUDA runtime, cudart.

`wrap` replaces a wheel's links to CUDA's libraries with a wrapper: a small library that finds and opens them at the
first call. So one build can run with several CUDA majors, such as 12 and 13. cudart is the exception: it stays at the
major of the build, and goes into the wheel. Most tests download the real cudart.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- `run_wrap` runs `cuwheel wrap` with no package index, and writes into the folder `out`. The report's `wrapping` has an
  entry for each wrapper.
- Exit code 2 means bad input.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `CODE_TO_LOAD_EXTENSION` is Python code that imports the wheel `demo`, and opens its extension module with ctypes as
  `core`.
- `PRINT_LOADED_LIBRARIES` is Python code that prints the path of each loaded library.
- `library_versioned_by_soname` builds a stand-in library with the given functions. `hard_requirements_of` lists the
  requirements that belong to no extra.
"""

import pytest

from tests.support.kit import (
    PRINT_LOADED_LIBRARIES,
    compile_extension,
    compile_library,
    library_versioned_by_soname,
    run_python,
    unzip_wheels,
    write_demo_wheel,
)
from tests.support.wrapping import CODE_TO_LOAD_EXTENSION, hard_requirements_of, requirements_of

INNER_SOURCE = "int cudaFree(void *); int fail(void) { return cudaFree(0); }"
EXTENSION_SOURCE = """
int cudaRuntimeGetVersion(int *);
int runtime_version(void) { int version = 0; cudaRuntimeGetVersion(&version); return version; }

int fail(void);
int cudaGetLastError(void);
int shares_runtime(void) { return fail() == cudaGetLastError(); }
"""
RUNTIME_PACKAGES = {11: "nvidia-cuda-runtime-cu11", 12: "nvidia-cuda-runtime-cu12", 13: "nvidia-cuda-runtime"}


def wheel_sharing_cudart(folder, soname="libcudart.so.12", major=12):
    """Build a wheel whose extension module reads the error that a call in another of its binaries left in cudart."""
    cudart = library_versioned_by_soname(soname, "cudaRuntimeGetVersion", "cudaGetLastError", "cudaFree")
    inner = compile_library("libinner.so", links=(cudart,), code=INNER_SOURCE)
    binary = compile_extension(links=[inner, cudart], code=EXTENSION_SOURCE, runpath="$ORIGIN")
    return write_demo_wheel(folder, binary, [RUNTIME_PACKAGES[major]], files={"demo/libinner.so": inner})


@pytest.mark.parametrize(
    ("soname", "major", "description"),
    [
        ("libcudart.so.11.0", 11, "copied"),  # cudart becomes a separate file in the wheel
        ("libcudart.so.12", 12, "linked into"),  # the static cudart is linked into the wrapper
        ("libcudart.so.13", 13, "linked into"),
    ],
)
def test_cudart_is_private_and_keeps_the_major_of_the_build(cuwheel, tmp_path, soname, major, description):
    # Another cudart, which claims to be CUDA 99, is loaded first. It must get none of the wheel's calls.
    rival = tmp_path / "rival.so"
    rival_source = "int cudaRuntimeGetVersion(int *version) { return *version = 99000; }"
    rival.write_bytes(compile_library(code=rival_source, version="libcudart.so.99"))
    load_rival = f"import ctypes; ctypes.CDLL('{rival}', ctypes.RTLD_GLOBAL)\n"

    ran = cuwheel("wrap", wheel_sharing_cudart(tmp_path, soname, major), "-o", "out")
    site = unzip_wheels(tmp_path / "site", ran.path)
    print_answers = "print(core.runtime_version(), core.shares_runtime())"
    called = run_python(load_rival + CODE_TO_LOAD_EXTENSION + print_answers + PRINT_LOADED_LIBRARIES, site)

    printed, *mapped = called.stdout.splitlines()
    version, shares_runtime = map(int, printed.split())
    reported_major = version // 1000 or 11  # CUDA 11's cudart may give no version without a driver
    assert reported_major == major
    assert shares_runtime == 1
    assert [path for path in mapped if "libcudart" in path and not path.startswith(f"{site}/demo.libs/")] == []
    assert description in ran.wheel["wrapping"][0]["cudart"]
    (licence,) = site.glob("demo-1.0.dist-info/licenses/NVIDIA-cudart-*.txt")
    assert b"NVIDIA" in licence.read_bytes()
    assert hard_requirements_of(ran.path) == []
    assert cuwheel("check", ran.path).found == []


def test_a_global_cudart_that_takes_only_some_calls_is_reported(cuwheel, tmp_path):
    site = unzip_wheels(tmp_path / "site", cuwheel("wrap", wheel_sharing_cudart(tmp_path), "-o", "out").path)
    old_cudart = tmp_path / "old.so"
    old_cudart.write_bytes(library_versioned_by_soname("libcudart.so.12", "cudaFree", "cudaGetLastError"))

    imported = run_python(f"import ctypes; ctypes.CDLL('{old_cudart}', ctypes.RTLD_GLOBAL); import demo", site)

    assert imported.returncode == 0
    assert "it has no cudaRuntimeGetVersion" in imported.stderr


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_cudart_stays_linked_and_required_if_it_cannot_be_downloaded(run_wrap, tmp_path):
    ran = run_wrap(wheel_sharing_cudart(tmp_path))

    assert "stays linked" in ran.wheel["wrapping"][0]["cudart"]
    assert requirements_of(ran.path) == ["nvidia-cuda-runtime-cu12"]


@pytest.mark.quick
def test_wrap_only_cannot_split_binaries_that_share_cudart(run_wrap, tmp_path):
    ran = run_wrap(wheel_sharing_cudart(tmp_path), "--wrap-only", "libinner.so")

    assert ran.code == 2
    assert "select both or neither" in ran.err
