"""Test that `cuwheel toolkit install` gives a real nvcc that works with an unmodified CMake, from each source.

The sources are `pypi`, `conda` (conda-forge), `local` (a folder) and `redist` (NVIDIA's download server, for which a
local mirror stands in). A component is one piece of a toolkit, such as nvcc. The cache keeps each downloaded archive
unpacked, as a part, under its SHA-256. A lock records a toolkit's exact files.

From the shared fixtures and helpers:
- `cuwheel` runs a command line with the developer's own cache and package index.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- `serve` starts a local HTTP server with a handler class, and returns its `HOST:PORT`.
- Exit code 3 means a fault of the machine, the network or a download.
- `mirrors.publish` writes packages in the layout of NVIDIA's server, and `mirrors.make_handler` serves a folder.
- `conda_prefix` returns a conda environment that has the given package.
"""

import importlib.util
import json
import os
import shutil
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.catalog.versions import major_minor
from cuwheel.remote.conda import Channel
from cuwheel.wheel.target import Target
from tests.support import mirrors
from tests.support.kit import read_dynamic_entries, run_checked
from tests.support.small_toolkits import installed_root
from tests.support.tools import conda_prefix

CMAKE_LISTS = """
cmake_minimum_required(VERSION 3.24)
project(demo LANGUAGES CXX CUDA)
find_package(CUDAToolkit REQUIRED)
add_executable(demo main.cu)
target_link_libraries(demo CUDA::cudart_static CUDA::cuda_driver)
target_link_options(demo PRIVATE -Wl,--trace)
"""
MAIN_CU = """
#include <cuda.h>
#include <cub/version.cuh>
__global__ void kernel(int *x) { *x = CUB_VERSION; }
int main() { kernel<<<1, 1>>>(nullptr); return cuInit(0); }
"""
REDIST_PACKAGE_BY_COMPONENT = {
    "nvcc": "cuda_nvcc",
    "cudart": "cuda_cudart",
    "cccl": "cuda_cccl",
    "crt": "cuda_crt",
    "nvvm": "libnvvm",
}


def find_program_of_package(package, folder_in_site=""):
    """Return the path of the program that the PyPI package of the same name installs. It may not be on PATH."""
    site = Path(importlib.util.find_spec(package).origin).parent.parent
    folders = [str(site / folder_in_site), str(site / "bin"), os.environ["PATH"]]
    return shutil.which(package, path=os.pathsep.join(folders))


def assert_cmake_builds_with(root):
    """Build a program, with the toolkit on PATH and no CUDA variable set. Assert that it used only this toolkit."""
    Path("CMakeLists.txt").write_text(CMAKE_LISTS)
    Path("main.cu").write_text(MAIN_CU)
    env = {name: value for name, value in os.environ.items() if not name.startswith("CUDA")}
    env["PATH"] = f"{root}/bin:{env['PATH']}"
    cmake = find_program_of_package("cmake", "cmake/data/bin")
    ninja = find_program_of_package("ninja")

    run_checked(
        cmake, "-B", "build", "-GNinja", f"-DCMAKE_MAKE_PROGRAM={ninja}", "-DCMAKE_CUDA_ARCHITECTURES=80", env=env
    )
    linker_trace = run_checked(cmake, "--build", "build", env=env).splitlines()
    included_headers = run_checked(ninja, "-C", "build", "-t", "deps").splitlines()

    paths = [Path(line.strip()) for line in (*linker_trace, *included_headers)]
    cudas_files = [path for path in paths if path.name.startswith(("libcuda", "cuda", "version.cuh"))]
    assert len(cudas_files) > 4
    assert [path for path in cudas_files if not path.resolve().is_relative_to(Path(root).resolve())] == []
    assert "libcuda.so.1" in read_dynamic_entries("build/demo")["NEEDED"]


def read_part_hashes(root):
    """Return the SHA-256 of each archive that an installed toolkit is made of."""
    return json.loads(Path(root, "cuwheel-toolkit.json").read_text())["parts"]


def repackage_as_redist(toolkit):
    """Return the compiler of an installed toolkit as packages for `mirrors.publish`, without the large libnvvm.so."""
    parts_folder = Path(toolkit["root"]).parent.parent / "parts"
    packages = {}
    for sha256 in read_part_hashes(toolkit["root"]):
        part = parts_folder / sha256
        component = next(part.glob("licenses/*")).name
        if component in REDIST_PACKAGE_BY_COMPONENT:
            files = [path for path in part.glob("*/**/*") if path.is_file() and "libnvvm.so" not in path.name]
            members = {str(path.relative_to(part)): path for path in files}
            packages[REDIST_PACKAGE_BY_COMPONENT[component]] = (toolkit["components"][component], members)
    return packages


def make_channel_of_dummy_files(folder):
    """Make a channel with conda-forge's real records for CUDA 12.6's compiler, and a dummy file for each package."""
    conda_forge = Channel(config.load({}).package_source_options, Target.from_options())
    records = conda_forge.solve(["cuda-version 12.6.*", "cuda-nvcc-impl"])
    for subdir in ("noarch", "linux-64"):
        (folder / subdir).mkdir(parents=True)
        packages = {record.file_name: json.loads(record.to_json()) for record in records if record.subdir == subdir}
        (folder / subdir / "repodata.json").write_text(json.dumps({"packages.conda": packages}))
        for filename in packages:
            (folder / subdir / filename).write_text("not the package")
    return folder


@pytest.mark.parametrize(
    ("version", "source"),
    [
        ("12.6", "conda"),
        ("13.0", "pypi"),
        pytest.param("12.0", "conda", marks=pytest.mark.slow),
        pytest.param("12.9", "conda", marks=pytest.mark.slow),
        pytest.param("13", "pypi", marks=pytest.mark.slow),
    ],
)
def test_a_kernel_compiles_and_links(cuwheel, version, source):
    toolkit = cuwheel("toolkit", "install", version).json["toolkit"]

    root = Path(toolkit["root"])
    assert toolkit["source"] == source
    assert toolkit["version"].startswith(version)
    assert f"release {major_minor(toolkit['version'])}," in run_checked(root / "bin/nvcc", "--version")
    assert not list(root.rglob("libstdc++*"))
    assert_cmake_builds_with(root)


def test_a_toolkit_from_a_mirror_works_even_after_it_is_moved(cuwheel, serve, tmp_path):
    from_pypi = cuwheel("toolkit", "install", "13.0.2", "--source", "pypi").json["toolkit"]
    mirror = mirrors.publish(tmp_path / "mirror", "13.0.2", repackage_as_redist(from_pypi))
    url = f"http://{serve(mirrors.make_handler(mirror, requests=[]))}"

    ran = cuwheel("toolkit", "install", "13.0", "--source", "redist", "--mirror", url, "--cache-dir", "cache")

    assert ran.json["toolkit"]["source"] == "redist"
    moved_root = installed_root(ran).rename(tmp_path / "moved away")
    assert_cmake_builds_with(moved_root)


@pytest.mark.slow
def test_a_conda_environment_is_combined_with_packages_from_pypi(cuwheel):
    prefix = conda_prefix("cuda-nvcc-impl=12.6")
    flags = ("--source", "local,pypi", "--local", prefix, "--components", "nvrtc", "--mirror", "")

    toolkit = cuwheel("toolkit", "install", "12.6", *flags).json["toolkit"]

    assert toolkit["source"] == "local,pypi"
    assert toolkit["components"]["nvrtc"].startswith("12.6")
    assert_cmake_builds_with(toolkit["root"])


@pytest.mark.parametrize(("source", "version"), [("pypi", "13.0"), ("conda", "12.6")])
def test_a_lock_from_pypi_or_conda_installs_exactly_the_locked_files(cuwheel, source, version):
    lock = Path("cuwheel-toolkit.lock")
    assert cuwheel("toolkit", "lock", version, "--source", source, "--cache-dir", "cache").code == 0

    root = installed_root(cuwheel("toolkit", "install", "--lock", lock, "--cache-dir", "cache"))

    (platform,) = json.loads(lock.read_text())["platforms"].values()
    assert read_part_hashes(root) == [file["sha256"] for file in platform["files"]]
    assert "://" not in lock.read_text()
    shutil.rmtree("cache")  # it is large, and pytest keeps the folders of its last runs


def test_a_toolkit_for_arm_has_aarch64_binaries(cuwheel):
    root = installed_root(cuwheel("toolkit", "install", "13.0", "--platform", "manylinux_2_28_aarch64"))

    assert "AArch64" in run_checked("readelf", "-h", root / "bin/nvcc")
    assert "AArch64" in run_checked("readelf", "-h", root / "lib64/stubs/libcuda.so")


def test_a_toolkit_for_windows_has_windows_binaries(cuwheel):
    root = installed_root(cuwheel("toolkit", "install", "13.0", "--platform", "win_amd64"))

    assert (root / "bin/nvcc.exe").read_bytes().startswith(b"MZ")
    assert (root / "lib/x64/cuda.lib").read_bytes().startswith(b"!<arch>")


def test_a_mirror_of_conda_forge_is_used_and_verified(cuwheel, serve, tmp_path):
    folder = make_channel_of_dummy_files(tmp_path / "channel")
    url = f"http://{serve(mirrors.make_handler(folder, requests=[]))}"
    message_by_channel = {"channel": "has SHA-256", url: "has SHA-256", f"{url}/absent": "conda: "}

    for channel, message in message_by_channel.items():
        flags = ("--source", "conda", "--conda-channel", channel, "--cache-dir", "cache")
        ran = cuwheel("toolkit", "install", "12.6", *flags)

        assert ran.code == 3, ran.err
        assert message in ran.err
