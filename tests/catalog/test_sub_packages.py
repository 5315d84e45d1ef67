"""Test that each package of NVIDIA's installers is installed, or ignored or refused with a reason.

Jimver/cuda-toolkit calls these sub-packages. A component is what cuwheel installs for one, and a group is a name for
several. NVIDIA's manifests list the components that its server has, in each release and for each platform.

`select` sorts packages into the `components` to install, and those `ignored`, each with its reason. `WantedComponents`
has the compiler and the named components as `required`. A group's members are `optional`: installed if available.
"""

import pytest

from cuwheel.catalog import sub_packages
from cuwheel.catalog.components import WantedComponents, canonical_component
from cuwheel.errors import InputError
from cuwheel.toolkit.sources.redist_manifest import parse_manifest
from tests.support.kit import REPO_ROOT

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
# From NVIDIA's installation guides, for CUDA 11.8 to 13.0. That action puts `cuda-` before those for Linux.
WINDOWS_PACKAGES = """
crt ctadvisor cublas cublas_dev cuda_profiler_api cudart cufft cufft_dev cuobjdump cupti curand curand_dev cusolver
cusolver_dev cusparse cusparse_dev cuxxfilt demo_suite documentation memcheck npp npp_dev nsight_compute nsight_nvtx
nsight_systems nsight_vse nvcc nvdisasm nvfatbin nvjitlink nvjpeg nvjpeg_dev nvml_dev nvprof nvprune nvptxcompiler nvrtc
nvrtc_dev nvtx nvvm nvvm_samples occupancy_calculator opencl sanitizer thrust visual_profiler visual_studio_integration
Display.Driver
"""
LINUX_PACKAGES = """
cccl command-line-tools compat compiler crt ctadvisor cudart cudart-dev culibos-dev cuobjdump cupti cupti-dev cuxxfilt
demo-suite documentation driver-dev drivers gdb libraries libraries-dev memcheck minimal-build nsight nsight-compute
nsight-systems nvcc nvdisasm nvml-dev nvprof nvprune nvrtc nvrtc-dev nvtx nvvm nvvp opencl opencl-dev profiler-api
runtime sandbox-dev sanitizer toolkit tools visual-tools
libcublas libcublas-dev libcufft libcufft-dev libcufile libcufile-dev libcurand libcurand-dev libcusolver
libcusolver-dev libcusparse libcusparse-dev libnpp libnpp-dev libnvfatbin libnvfatbin-dev libnvjitlink libnvjitlink-dev
libnvjpeg libnvjpeg-dev libnvptxcompiler libnvvm
gds-tools nvidia-gds nvidia-fs nvidia-open cuda cuda-toolkit-12-6-config-common
"""


def list_components_on_nvidias_server(platform):
    paths = list(REPO_ROOT.parent.glob("shared/redist/cuda/redistrib_*.json"))
    if not paths:
        pytest.skip("NVIDIA's manifests are not in ../shared")
    entries = [entry for path in paths for entry in parse_manifest(path.read_bytes(), path.name)]
    return {canonical_component(entry.package) for entry in entries if entry.platform == platform}


@pytest.mark.parametrize("system", ["linux", "windows"])
def test_each_package_of_either_system_is_a_component_that_nvidia_has_or_is_ignored(system):
    selection = sub_packages.select((WINDOWS_PACKAGES + LINUX_PACKAGES).split(), system)

    required = set(WantedComponents.of(selection.components).required)

    assert required <= list_components_on_nvidias_server(f"{system}-x86_64")
    assert "no driver is installed" in selection.ignored["Display.Driver"]


def test_nothing_that_a_build_uses_is_ignored():
    on_windows = sub_packages.select(WINDOWS_PACKAGES.split(), "windows")
    on_linux = sub_packages.select(LINUX_PACKAGES.split(), "linux")

    assert " ".join(on_windows.ignored) == (
        "demo_suite documentation nsight_vse nvvm_samples occupancy_calculator Display.Driver"
    )
    assert " ".join(on_linux.ignored) == (
        "compat demo-suite documentation drivers nsight sandbox-dev visual-tools gds-tools nvidia-gds nvidia-fs "
        "nvidia-open cuda-toolkit-12-6-config-common"
    )


@pytest.mark.parametrize(
    ("package", "members"),
    [
        ("libraries", {"cublas", "cufft"}),
        ("libraries-dev", {"cublas", "cufft"}),
        ("cuda-libraries-dev", {"cublas", "cufft"}),
        ("runtime", {"cublas", "cufft"}),
        ("compiler", {"cuobjdump", "nvprune"}),
        ("minimal-build", {"cuobjdump", "profiler"}),
        ("tools", {"cupti", "nvdisasm"}),
        ("cuda-12-6", {"cublas", "cupti"}),
        ("cuda-toolkit-12", {"cublas", "cupti"}),
    ],
)
def test_a_metapackage_brings_its_members(package, members):
    wanted = WantedComponents.of(sub_packages.select([package], "linux").components)

    assert members <= set(wanted.optional)
    assert wanted.required == ("cccl", "cudart", "nvcc")


@pytest.mark.parametrize("package", ["cublas_cross", "nvml_dev_cross", "cross-sbsa", "libcublas-cross-aarch64"])
def test_a_package_for_cross_compiling_is_refused(package):
    with pytest.raises(InputError, match=f"{package} cannot be installed: it is for cross-compiling"):
        sub_packages.select(["nvcc", package], "linux")
