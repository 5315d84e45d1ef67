"""`repair` on a Windows wheel: delvewheel copies in what no package provides, and the rest of the pipeline follows."""

import os
import zipfile
from pathlib import Path

import pytest

from cuwheel.build.finish import finish
from cuwheel.build.options import FinishOptions
from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from tests.patch.test_binaries_windows import signed
from tests.support import dlls
from tests.support.kit import unpack
from tests.support.standin_dlls import linking, pip_path, standin
from tests.support.wine import MODULES

CORE = "import ctypes, demo\nprint(ctypes.CDLL(demo._core.__file__).entry())"


@pytest.fixture
def on_path(tmp_path, monkeypatch):
    def put(folder, files):
        (tmp_path / folder).mkdir(parents=True)
        for name, content in files.items():
            (tmp_path / folder / name).write_bytes(content)
        monkeypatch.setenv("PATH", f"{os.environ['PATH']}{os.pathsep}{tmp_path / folder}")

    return put


def copied(path):
    with zipfile.ZipFile(path) as archive:
        names = (name.rpartition("/")[2] for name in archive.namelist() if name.endswith(".dll"))
        return sorted(name.partition("-")[0] for name in names if not name.startswith("cuwheel_"))


def test_only_what_nothing_else_provides_is_copied_and_the_wheel_works(offline, wine, links, on_path, tmp_path):
    """Everything is on PATH, the first copy for another machine. What is copied links cuBLAS, so is wrapped."""
    theirs, helper = dlls.dll("theirs.dll", defines=["lent"]), dlls.dll("helper.dll", defines=["help"])
    outer = dlls.dll("Outer.dll", defines=["outer"], imports={"helper.dll": ["help"]} | linking("cublas"))
    on_path("wrong", {"helper.dll": dlls.dll("helper.dll", defines=["help"], machine="i686")})
    on_path(
        "bin",
        {"Outer.dll": outer, "helper.dll": helper, "theirs.dll": theirs, "cublas64_12.dll": standin("cublas", 12)},
    )
    files = {pip_path(name, 12): standin(name, 12) for name in ("cublas", "cublasLt")}
    others = [
        dlls.wheel(links, "lender", files={"lender/theirs.dll": theirs}),
        dlls.wheel(links, "nvidia-cublas-cu12", "12.8.4.1", files),
    ]
    binary = dlls.extension({"outer.dll": ["outer"], "theirs.dll": ["lent"]})
    ran = offline("repair", dlls.package(tmp_path, binary, ["lender", "nvidia-cublas-cu12"]), "--majors", "12")
    assert (ran.code, ran.found, copied(ran.path)) == (0, [], ["Outer", "helper"]), ran.err
    site = unpack(tmp_path / "site", ran.path, *others)
    lines = wine.python(CORE + MODULES, site).stdout.splitlines()
    folders = {os.path.relpath(wine.host(line).parent, site) for line in lines if line.startswith(wine.path(site))}
    assert (lines[0], folders) == ("1204", {"demo", "demo.libs", "lender", "nvidia/cublas/bin"})


def test_cudas_dlls_and_those_of_installed_packages_are_never_copied(on_path, tmp_path):
    """The wheel declares none of them. The C++ runtime, which a new machine lacks, is copied."""
    cudas = ("cudnn64_9.dll", "cutensor.dll", "cupti64_2025.1.0.dll", "nvvm64_40_0.dll", "cufftw64_11.dll")
    on_path("bin", {name: dlls.dll(name) for name in (*cudas, "msvcp140.dll")})
    on_path("site-packages/torch/lib", {"c10.dll": dlls.dll("c10.dll")})
    binary = dlls.extension({name: ["#1"] for name in (*cudas, "c10.dll", "MSVCP140.dll")})
    store = WheelStore(Settings(no_index=True).index_options)
    done = finish(dlls.package(tmp_path, binary), tmp_path / "out", FinishOptions(), store)
    assert copied(done.path) == ["msvcp140"]
    assert finish(Path(done.path), tmp_path / "again", FinishOptions(), store).edits == []


def test_a_namespace_stays_one(offline, wine, on_path, tmp_path):
    on_path("bin", {"helper.dll": dlls.dll("helper.dll")})
    core = dlls.extension({"helper.dll": ["entry"]}, defines=["use"])
    built = dlls.wheel(
        tmp_path, "demo", files={"space/demo/__init__.py": "from . import _core", "space/demo/_core.pyd": core}
    )
    site = unpack(tmp_path / "site", offline("repair", built).path)
    assert ((site / "space/__init__.py").exists(), wine.python("import space.demo", site).stderr) == (False, "")


def test_a_signature_is_not_dropped_unasked(offline, on_path, tmp_path):
    on_path("bin", {"helper.dll": dlls.dll("helper.dll", defines=["help"])})
    built = dlls.package(tmp_path, signed(dlls.extension({"helper.dll": ["help"]})))
    ran = offline("repair", built)
    assert (ran.code, "demo/_core.pyd is signed" in ran.err) == (2, True)
    assert copied(offline("repair", built, "--drop-signature").path) == ["helper"]
