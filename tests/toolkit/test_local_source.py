"""Test the source `local`, which makes a CUDA toolkit from the folders given with --local, alone and with a mirror.

From the shared fixtures and helpers:
- `run_toolkit` runs `cuwheel toolkit` with an empty cache. By default it installs from `mirror`, a folder in the layout
  of NVIDIA's download server (the source `redist`) that has a fake CUDA 12.6.3 with cuBLAS.
- `installed_root` asserts that a run succeeded, and returns the folder of the installed toolkit.
- Exit code 2 means bad input.
- A component is one piece of a toolkit, such as nvcc or cuBLAS. `split_into_components` returns the components of an
  installed toolkit, and its release.
"""

import shutil
from pathlib import Path

import pytest

from cuwheel.toolkit.sources.installer_tree import split_into_components
from tests.support import mirrors
from tests.support.kit import run_checked, unzip_wheels, write_script, write_wheel
from tests.support.small_toolkits import installed_root


def make_pip_environment(folder, nvvm_version="13.0.88"):
    """Make a folder like a virtual environment with CUDA 13.0's compiler. Its wheels are left in `wheels`."""
    packages = {
        "nvidia-cuda-nvcc": ("13.0.88", {"nvidia/cu13/bin/nvcc": mirrors.FAKE_NVCC.format("13.0")}),
        "nvidia-nvvm": (nvvm_version, {"nvidia/cu13/nvvm/bin/cicc": ""}),
        "nvidia-cuda-runtime": ("13.0.88", {"nvidia/cu13/include/cuda_runtime.h": ""}),
        "nvidia-cuda-cccl": ("13.0.88", {"nvidia/cu13/include/cccl/x": ""}),
    }
    for name, (version, files) in packages.items():
        unzip_wheels(folder / "lib/python3.12/site-packages", write_wheel(folder / "wheels", name, version, files))
    return folder


def test_the_local_source_takes_a_toolkit_an_environment_or_archives(run_toolkit, mirror, tmp_path):
    with_cublas = installed_root(run_toolkit("install", "12.6", "--components", "cublas"))
    installers_toolkit = Path(shutil.copytree(with_cublas, "cuda", symlinks=True))
    (installers_toolkit / "nvvm").mkdir()
    environment = make_pip_environment(tmp_path / "venv")
    version_by_folder = {installers_toolkit: "12.6", mirror: "12.6", environment: "13.0", environment / "wheels": "13"}

    for folder, version in version_by_folder.items():
        ran = run_toolkit("install", version, "--local", folder, source="local", mirror="", cache="local")

        root = installed_root(ran)
        assert ran.json["toolkit"]["source"] == "local"
        assert list(root.glob("*/*cublas*")) == []
        assert f"release {version}" in run_checked(root / "bin/nvcc", "--version")
        assert (root / "include/cuda_runtime.h").exists()
        assert (root / "lib64/stubs/libcuda.so").exists()


def test_several_sources_are_combined_unless_their_versions_conflict(run_toolkit, mirror, tmp_path):
    mirrors.publish_small_toolkit(mirror, "13.0.2", libcufft=("12.0.0.61", {"include/cufft.h": ""}))
    consistent = make_pip_environment(tmp_path / "good")
    mixed = make_pip_environment(tmp_path / "bad", nvvm_version="13.5.37")  # an NVVM of another release than nvcc

    def install_with_cufft_from_mirror(environment):
        flags = ("--components", "cufft", "--local", environment)
        return run_toolkit("install", "13.0", *flags, source="local,redist", mirror=mirror.as_uri())

    ran = install_with_cufft_from_mirror(consistent)
    assert ran.json["toolkit"]["source"] == "local,redist"
    assert (installed_root(ran) / "include/cufft.h").exists()

    ran = install_with_cufft_from_mirror(mixed)
    assert ran.code == 2
    assert "nvvm 13.5.37 from local cannot work with nvcc 13.0.88 from local" in ran.err

    # The mirror's only cuBLAS is for CUDA 12.
    ran = run_toolkit("install", "13.0", "--components", "cublas", "--local", "good", "--local", mirror, source="local")
    assert ran.code == 2
    assert "there is no CUDA 13.0 with cublas" in ran.err


@pytest.mark.quick  # fast, and needs no download, Wine or act
def test_an_installed_toolkits_release_is_read_from_its_version_file(tmp_path):
    write_script(tmp_path / "bin/nvcc", "#!/bin/sh\necho 'Cuda compilation tools, release 12.6, V12.6.85'\n")
    (tmp_path / "version.json").write_text('{"cuda": {"version": "12.6.3"}, "cuda_nvcc": {"version": "12.6.85"}}')

    _, release = split_into_components(tmp_path)

    assert release == "12.6.3"
