"""Test the rule `shadowable-library`: on Linux, another copy of a library can win over the required copy.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`, and `findings(rule)` gives them in full.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_cublas_wheels` publishes a tiny cuBLAS as 12.0.1.189, 12.2.1.16, 12.4.2.65 and 12.6.0.22. All have the function
  `cublasOld`, and `cublasNew` appears in 12.4.
- `write_demo_using_cublas` writes the wheel `demo`, which calls `cublasOld` by default. `RPATH_TO_CUBLAS` is its search
  path to cuBLAS.
- `cusparse_wheels` publishes a tiny cuSPARSE that needs nvJitLink 12.4, and nvJitLink 12.0.76 to 12.6.85.
  `uses_cusparse` writes a wheel that calls that cuSPARSE.
- `global_cuda` makes a folder for LD_LIBRARY_PATH, which plays a CUDA that is installed on the user's machine.
"""

import pytest

from tests.support.kit import EXTENSION_FILE, compile_library, install_and_get_error, write_wheel
from tests.support.samples import (
    CUBLAS_MEMBER,
    RPATH_TO_CUBLAS,
    cusparse_wheels,
    fake_cublas,
    fake_nvjitlink,
    global_cuda,
    uses_cusparse,
    write_cublas_wheels,
    write_demo_using_cublas,
)

ERROR = ["error[shadowable-library]"]
NEW_CUBLAS = "nvidia-cublas-cu12>=12.4"


@pytest.mark.parametrize(("function", "severity"), [("cublasNew", "error"), ("cublasOld", "warning")])
def test_a_runpath_loses_to_a_global_cuda(offline, links, tmp_path, function, severity):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    path = write_demo_using_cublas(tmp_path, function, [NEW_CUBLAS], runpath=RPATH_TO_CUBLAS)
    old_cuda = global_cuda(tmp_path, libcublas=fake_cublas("cublasOld"))

    assert offline("check", path).found == [f"{severity}[shadowable-library]"]
    assert bool(install_and_get_error(tmp_path, path, provider, LD_LIBRARY_PATH=old_cuda)) == (severity == "error")


def test_a_dependency_with_a_runpath_ignores_the_wheels_rpath(offline, links, tmp_path):
    providers = cusparse_wheels(links)
    path = uses_cusparse(tmp_path)
    old_cuda = global_cuda(tmp_path, libnvJitLink=fake_nvjitlink("12.1"))

    (finding,) = offline("check", path).findings("shadowable-library")
    real_error = install_and_get_error(
        tmp_path, path, providers["cusparse"], providers["12.6.85"], LD_LIBRARY_PATH=old_cuda
    )

    assert finding["severity"] == "error"
    assert finding["binary"] == f"demo/{EXTENSION_FILE}"
    assert finding["library"] == "libnvJitLink.so.12"
    # The chain names each binary that leads to the fault, with where it comes from.
    assert finding["chain"] == [
        EXTENSION_FILE,
        "libcusparse.so.12 (nvidia-cusparse-cu12)",
        "libnvJitLink.so.12 (LD_LIBRARY_PATH)",
    ]
    assert "nvJitLink_12_4" in real_error


def test_the_severity_depends_on_whether_an_old_cuda_has_the_binarys_functions(offline, links, tmp_path):
    write_cublas_wheels(links)
    files = {
        "demo/libOld.so": compile_library(calls=("cublasOld",), links=(fake_cublas(),), runpath=RPATH_TO_CUBLAS),
        "demo/libNew.so": compile_library(calls=("cublasNew",), links=(fake_cublas(),), runpath=RPATH_TO_CUBLAS),
    }

    ran = offline("check", write_wheel(tmp_path, "demo", files=files, requires=[NEW_CUBLAS]))

    severities = {finding["binary"]: finding["severity"] for finding in ran.findings("shadowable-library")}
    assert severities == {"demo/libNew.so": "error", "demo/libOld.so": "warning"}


def test_a_preload_by_bare_name_finds_the_global_cuda_first(offline, links, tmp_path):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    init = "import ctypes\ntry: ctypes.CDLL('libcublas.so.12')\nexcept OSError: pass\nfrom . import _core"
    path = write_demo_using_cublas(tmp_path, "cublasNew", [NEW_CUBLAS], init, rpath=RPATH_TO_CUBLAS)
    old_cuda = global_cuda(tmp_path, libcublas=fake_cublas("cublasOld"))

    assert offline("check", path).found == ERROR
    assert "cublasNew" in install_and_get_error(tmp_path, path, provider, LD_LIBRARY_PATH=old_cuda)

    # The preloader is a generated module that loads the required copy first, by its full path.
    patched = offline("patch", path, "--preloader")

    assert patched.found == []
    assert install_and_get_error(tmp_path, patched.path, provider, LD_LIBRARY_PATH=old_cuda) == ""


@pytest.mark.parametrize(("first_line", "expected"), [("import host\n", ERROR), ("", [])])
def test_a_copy_loaded_earlier_wins(offline, links, tmp_path, monkeypatch, first_line, expected):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    host_init = "import ctypes, pathlib\nctypes.CDLL(str(pathlib.Path(__file__).parent / 'libcublas-0123abcd.so.12'))"
    # `host` bundles an old cuBLAS under another file name. Its SONAME is unchanged, so it satisfies demo's link.
    host_files = {"host/__init__.py": host_init, "host/libcublas-0123abcd.so.12": fake_cublas("cublasOld")}
    host = write_wheel(links, "host", files=host_files)
    init = first_line + "from . import _core"
    path = write_demo_using_cublas(tmp_path, "cublasNew", ["host", NEW_CUBLAS], init, rpath=RPATH_TO_CUBLAS)

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path, provider, host)) == bool(expected)
    # This setting names the binaries that the wheel can do without.
    monkeypatch.setenv("CUWHEEL_OPTIONAL", "demo/_core*")
    assert offline("check", path).found == [found.replace("error", "warning") for found in expected]


@pytest.mark.parametrize(
    ("oldest", "named"), [("12.0.0.1", "nvidia-cublas-cu12 12.0.0.1"), ("12.0.1.189", "CUDA 12.0")]
)
def test_a_cuda_release_is_named_only_if_the_old_copy_is_from_it(offline, links, tmp_path, oldest, named):
    write_cublas_wheels(links)
    write_wheel(links, "nvidia-cublas-cu12", oldest, {CUBLAS_MEMBER: fake_cublas("cublasOld")})
    path = write_demo_using_cublas(tmp_path, "cublasNew", [NEW_CUBLAS], runpath=RPATH_TO_CUBLAS)

    (finding,) = offline("check", path).findings("shadowable-library")

    assert finding["message"].startswith(f"With {named} on LD_LIBRARY_PATH")


@pytest.mark.parametrize(("init", "severity"), [("", "warning"), ("from . import _core", "error")])
def test_code_that_is_not_seen_may_load_the_wheels_own_copy_first(offline, links, tmp_path, init, severity):
    write_cublas_wheels(links)
    name = EXTENSION_FILE if init else "libops.so"
    module = "_core" if init else None
    binary = compile_library(calls=("cublasNew",), links=(fake_cublas(),), runpath="$ORIGIN", module=module)
    files = {"demo/__init__.py": init, f"demo/{name}": binary, "demo/libcublas.so.12": fake_cublas()}

    assert offline("check", write_wheel(tmp_path, "demo", files=files)).found == [f"{severity}[shadowable-library]"]
