"""NVIDIA's real compilers, from each source, under stock CMake."""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.remote.conda import Channel
from cuwheel.wheel.target import Target
from tests.support import mirrors
from tests.support.kit import dynamic, sh
from tests.support.tools import conda_prefix

CMAKE = """
cmake_minimum_required(VERSION 3.24)
project(demo LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(demo main.cu)
target_link_libraries(demo CUDA::cudart_static CUDA::cuda_driver)
target_link_options(demo PRIVATE -Wl,--trace)
"""
KERNEL = """
#include <cuda.h>
#include <cub/version.cuh>
__global__ void kernel(int *x) { *x = CUB_VERSION; }
int main() { kernel<<<1, 1>>>(nullptr); return cuInit(0); }
"""


def program(package, *path):
    """One from a PyPI package, whose folder is not on PATH."""
    site = Path(importlib.util.find_spec(package).origin).parent.parent
    return shutil.which(
        package, path=os.pathsep.join([str(site.joinpath(*path)), str(site / "bin"), os.environ["PATH"]])
    )


def assert_cmake_builds_with(root):
    """Only PATH names the toolkit, and everything of CUDA's that is read must come from it."""
    Path("CMakeLists.txt").write_text(CMAKE)
    Path("main.cu").write_text(KERNEL)
    env = {key: value for key, value in os.environ.items() if not key.startswith("CUDA")}
    env["PATH"] = f"{root}/bin:{env['PATH']}"
    cmake, ninja = program("cmake", "cmake/data/bin"), program("ninja")
    sh(cmake, "-B", "build", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-DCMAKE_CUDA_ARCHITECTURES=80", env=env)
    linked = sh(cmake, "--build", "build", env=env).splitlines()
    included = sh(ninja, "-C", "build", "-t", "deps").splitlines()
    used = [
        path.strip() for path in (*linked, *included) if Path(path).name.startswith(("libcuda", "cuda", "version.cuh"))
    ]
    assert len(used) > 4
    assert [path for path in used if not Path(path).resolve().is_relative_to(Path(root).resolve())] == []
    assert "libcuda.so.1" in dynamic("build/demo")["NEEDED"]


@pytest.mark.parametrize(
    ("version", "source"), [("12.0", "conda"), ("12.6", "conda"), ("12.9", "conda"), ("13.0", "pypi"), ("13", "pypi")]
)
def test_a_kernel_compiles_and_links(cuwheel, version, source):
    toolkit = cuwheel("toolkit", "install", version).json["toolkit"]
    assert (toolkit["source"], toolkit["version"].startswith(version)) == (source, True)
    assert f"release {'.'.join(toolkit['version'].split('.')[:2])}," in sh(f"{toolkit['root']}/bin/nvcc", "--version")
    assert not list(Path(toolkit["root"]).rglob("libstdc++*"))
    assert_cmake_builds_with(toolkit["root"])


def test_archives_of_real_components_from_a_loopback_mirror(cuwheel, serve, tmp_path):
    real = cuwheel("toolkit", "install", "13.0.2", "--source", "pypi").json["toolkit"]
    names = {"nvcc": "cuda_nvcc", "cudart": "cuda_cudart", "cccl": "cuda_cccl", "crt": "cuda_crt", "nvvm": "libnvvm"}
    packages = {}
    for hashed in json.loads(Path(real["root"], "cuwheel-toolkit.json").read_text())["parts"]:
        part = Path(real["root"]).parent.parent / "parts" / hashed
        component = next(part.glob("licenses/*")).name
        files = (path for path in part.glob("*/**/*") if path.is_file() and "libnvvm.so" not in path.name)
        if component in names:
            packages[names[component]] = (real["components"][component], {str(f.relative_to(part)): f for f in files})
    address = serve(mirrors.handler(mirrors.publish(tmp_path / "mirror", "13.0.2", packages), []))
    ran = cuwheel(
        "toolkit", "install", "13.0", "--source", "redist", "--mirror", f"http://{address}", "--cache-dir", "cache"
    )
    assert ran.json["toolkit"]["source"] == "redist"
    assert_cmake_builds_with(Path(ran.json["toolkit"]["root"]).rename(tmp_path / "moved away"))


def test_a_conda_environment_and_pypi_compose(cuwheel):
    prefix = conda_prefix("cuda-nvcc-impl=12.6")
    flags = ("--source", "local,pypi", "--local", prefix, "--components", "nvrtc", "--mirror", "")
    toolkit = cuwheel("toolkit", "install", "12.6", *flags).json["toolkit"]
    assert (toolkit["source"], toolkit["components"]["nvrtc"][:4]) == ("local,pypi", "12.6")
    assert_cmake_builds_with(toolkit["root"])


@pytest.mark.parametrize(("source", "version"), [("pypi", "13.0"), ("conda", "12.6")])
def test_a_lock_of_each_registry_installs_its_own_files(cuwheel, source, version):
    assert cuwheel("toolkit", "lock", version, "--source", source, "--cache-dir", "cache").code == 0
    (locked,) = json.loads(Path("cuwheel-toolkit.lock").read_text())["platforms"].values()
    root = cuwheel("toolkit", "install", "--lock", "cuwheel-toolkit.lock", "--cache-dir", "cache").json["toolkit"][
        "root"
    ]
    assert json.loads(Path(root, "cuwheel-toolkit.json").read_text())["parts"] == [
        one["sha256"] for one in locked["files"]
    ]
    assert "://" not in Path("cuwheel-toolkit.lock").read_text()
    shutil.rmtree("cache")


@pytest.mark.parametrize(
    ("platform", "nvcc", "library", "machine"),
    [
        ("manylinux_2_28_aarch64", "nvcc", "lib64/stubs/libcuda.so", "AArch64"),
        ("win_amd64", "nvcc.exe", "lib/x64/cuda.lib", ""),
    ],
)
def test_toolkits_for_other_platforms(cuwheel, platform, nvcc, library, machine):
    root = Path(cuwheel("toolkit", "install", "13.0", "--platform", platform).json["toolkit"]["root"])
    for path in (root / "bin" / nvcc, root / library):
        assert machine in sh("readelf", "-h", path) if machine else path.read_bytes()[:2] in (b"MZ", b"!<")


def test_a_mirror_of_conda_forge_is_used_and_verified(cuwheel, serve, tmp_path):
    """It has conda-forge's real records, and none of their files."""
    records = Channel(config.load({}).index_options, Target.chosen()).solve(["cuda-version 12.6.*", "cuda-nvcc-impl"])
    for subdir in ("noarch", "linux-64"):
        (tmp_path / "channel" / subdir).mkdir(parents=True)
        packages = {one.file_name: json.loads(one.to_json()) for one in records if one.subdir == subdir}
        (tmp_path / "channel" / subdir / "repodata.json").write_text(json.dumps({"packages.conda": packages}))
        for name in packages:
            (tmp_path / "channel" / subdir / name).write_text("not the package")
    address = f"http://{serve(mirrors.handler(tmp_path / 'channel', []))}"
    for place, said in {"channel": "has SHA-256", address: "has SHA-256", f"{address}/absent": "conda: "}.items():
        ran = cuwheel(
            "toolkit", "install", "12.6", "--source", "conda", "--conda-channel", place, "--cache-dir", "cache"
        )
        assert (ran.code, said in ran.err) == (3, True), ran.err
