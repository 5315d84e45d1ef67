"""Test `cuwheel repair` on a Windows wheel, where delvewheel copies in the DLLs that no package provides.

`repair` copies the libraries that a built wheel needs into it, or *vendors* them, and then fixes, checks and imports
the wheel. With `--majors`, it also adds a *wrapper*, a small library that opens the libraries of those major versions
of CUDA at their first call. The function `finish_wheel` is the stage that vendors. Exit code 2 means bad input.

From the shared fixtures and helpers:
- `offline` runs cuwheel with an empty cache and no package index. It finds only the wheels in the folder `links`.
- A run's `wheel` is its report on the first wheel, `path` is that wheel's file, and `found` lists its errors and
  warnings as `severity[rule]`.
- `dlls` compiles DLLs and extension modules, and packs Windows wheels. `with_fake_signature` adds a signature to a
  binary.
- `compile_standin` is a small DLL that plays one of NVIDIA's. `entry_imports` gives the imports that call it, and
  `pip_path` its path in NVIDIA's wheel.
- `wine` runs Windows Python. `PRINT_LOADED_DLLS` is code that prints the path of each loaded DLL.
"""

import os
import zipfile
from pathlib import Path

import pytest

from cuwheel.build.finish import finish_wheel
from cuwheel.build.options import FinishOptions
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from tests.support import dlls
from tests.support.kit import unzip_wheels
from tests.support.pe_files import with_fake_signature
from tests.support.standin_dlls import compile_standin, entry_imports, pip_path
from tests.support.wine import PRINT_LOADED_DLLS

CALL_ENTRY = "import ctypes, demo\nprint(ctypes.CDLL(demo._core.__file__).entry())"


@pytest.fixture
def put_on_path(tmp_path, monkeypatch):
    """Return a function that writes DLLs, given by name, into a new folder, and appends that to PATH."""

    def put(folder_name, files):
        folder = tmp_path / folder_name
        folder.mkdir(parents=True)
        for name, content in files.items():
            (folder / name).write_bytes(content)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{folder}")

    return put


def vendored_dlls(wheel):
    """Return the names of the DLLs in a wheel, without delvewheel's hashes, and leaving out cuwheel's own wrappers."""
    with zipfile.ZipFile(wheel) as archive:
        names = [member.rpartition("/")[2] for member in archive.namelist() if member.endswith(".dll")]
    return sorted(name.partition("-")[0] for name in names if not name.startswith("cuwheel_"))


def test_only_what_nothing_else_provides_is_copied_and_the_wheel_works(offline, wine, links, put_on_path, tmp_path):
    """Every DLL is on PATH, after a helper.dll for another processor. Outer.dll links cuBLAS, so it is wrapped."""
    # The dependency `lender` has this DLL, so it is not copied.
    theirs = dlls.compile_dll("theirs.dll", defines=["lent"])
    on_path = {
        "Outer.dll": dlls.compile_dll(
            "Outer.dll", defines=["outer"], imports={"helper.dll": ["help"]} | entry_imports("cublas")
        ),
        "helper.dll": dlls.compile_dll("helper.dll", defines=["help"]),
        "theirs.dll": theirs,
        "cublas64_12.dll": compile_standin("cublas", 12),
    }
    put_on_path("wrong", {"helper.dll": dlls.compile_dll("helper.dll", defines=["help"], machine="i686")})
    put_on_path("bin", on_path)
    cublas_files = {pip_path(name, 12): compile_standin(name, 12) for name in ("cublas", "cublasLt")}
    dependencies = [
        dlls.wheel(links, "lender", files={"lender/theirs.dll": theirs}),
        dlls.wheel(links, "nvidia-cublas-cu12", "12.8.4.1", cublas_files),
    ]
    binary = dlls.compile_pyd({"outer.dll": ["outer"], "theirs.dll": ["lent"]})
    built = dlls.write_windows_wheel(tmp_path, binary, ["lender", "nvidia-cublas-cu12"])

    ran = offline("repair", built, "--majors", "12")

    assert ran.code == 0, ran.err
    assert ran.found == []
    assert vendored_dlls(ran.path) == ["Outer", "helper"]

    site = unzip_wheels(tmp_path / "site", ran.path, *dependencies)
    returned, *modules = wine.python(CALL_ENTRY + PRINT_LOADED_DLLS, site).stdout.splitlines()

    assert returned == "1204"  # cuBLAS 12 returns 1200, and each of the four other functions adds 1
    from_site = [wine.host(module) for module in modules if module.startswith(wine.path(site))]
    folders = {os.path.relpath(path.parent, site) for path in from_site}
    assert folders == {"demo", "demo.libs", "lender", "nvidia/cublas/bin"}


def test_cudas_dlls_and_those_of_installed_packages_are_never_copied(put_on_path, tmp_path):
    """The wheel requires no package that has these DLLs. The C++ runtime, which a new machine lacks, is copied."""
    cuda_dlls = ("cudnn64_9.dll", "cutensor.dll", "cupti64_2025.1.0.dll", "nvvm64_40_0.dll", "cufftw64_11.dll")
    put_on_path("bin", {name: dlls.compile_dll(name) for name in (*cuda_dlls, "msvcp140.dll")})
    # This DLL belongs to the installed package torch.
    put_on_path("site-packages/torch/lib", {"c10.dll": dlls.compile_dll("c10.dll")})
    binary = dlls.compile_pyd({name: ["#1"] for name in (*cuda_dlls, "c10.dll", "MSVCP140.dll")})
    # The store would download a wheel's dependencies, and here has no index to do so from.
    store = WheelStore(Settings(no_index=True).package_source_options)

    finished = finish_wheel(dlls.write_windows_wheel(tmp_path, binary), tmp_path / "out", FinishOptions(), store)
    finished_again = finish_wheel(Path(finished.path), tmp_path / "again", FinishOptions(), store)

    assert vendored_dlls(finished.path) == ["msvcp140"]
    assert finished_again.edits == []


def test_a_namespace_package_gets_no_init_file(offline, wine, put_on_path, tmp_path):
    put_on_path("bin", {"helper.dll": dlls.compile_dll("helper.dll")})
    files = {
        "space/demo/__init__.py": "from . import _core",
        "space/demo/_core.pyd": dlls.compile_pyd({"helper.dll": ["entry"]}, defines=["use"]),
    }

    ran = offline("repair", dlls.wheel(tmp_path, "demo", files=files))

    site = unzip_wheels(tmp_path / "site", ran.path)
    assert not (site / "space/__init__.py").exists()
    assert wine.python("import space.demo", site).stderr == ""


def test_a_signature_is_dropped_only_with_the_flag(offline, put_on_path, tmp_path):
    put_on_path("bin", {"helper.dll": dlls.compile_dll("helper.dll", defines=["help"])})
    built = dlls.write_windows_wheel(tmp_path, with_fake_signature(dlls.compile_pyd({"helper.dll": ["help"]})))

    refused = offline("repair", built)
    allowed = offline("repair", built, "--drop-signature")

    assert refused.code == 2
    assert "demo/_core.pyd is signed" in refused.err
    assert vendored_dlls(allowed.path) == ["helper"]
