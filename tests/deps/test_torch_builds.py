"""Test the choice of a build of torch for a CUDA version, from PyPI or from PyTorch's index.

`for_cuda` takes the newest allowed torch, and then looks for its build for that CUDA. `for_cuda_major` prefers the
newest torch on PyPI whose CUDA has the same major version.

From the shared fixtures and helpers:
- `torches.publish_releases` writes tiny wheels of torch. The folder `links` plays PyPI, with 2.9.0 and 2.9.1 for CUDA
  12.8, 2.11.0 and 2.12.0 for CUDA 13.0, and 2.11.0+cpu. PyTorch's index has 2.9.1 as +cu126, +cu130 and +cpu, with the
  old C++ ABI.
"""

import pytest
from packaging.specifiers import SpecifierSet

from cuwheel.config import Settings
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchFinder
from tests.support import torches

ANY_VERSION = SpecifierSet()
TORCH_2_9 = SpecifierSet("==2.9.*")
TORCH_2_11 = SpecifierSet("==2.11.*")
ANY_CUDA = ""


def version_and_cuda(build):
    """Return a build's version, and its CUDA version, which is empty for a CPU build."""
    return build.version, build.cuda


@pytest.mark.usefixtures("no_pip_settings")
def test_which_build_is_chosen(links, tmp_path):
    pytorch_index = tmp_path / "whl"
    torches.publish_releases(links, pytorch_index)
    settings = Settings(no_index=True, find_links=(str(links),), cache_dir=str(tmp_path / "cache"))
    store = WheelStore(settings.package_source_options)

    def finder(platform=""):
        return TorchFinder(store, str(pytorch_index), ["3.12"], platform)

    assert version_and_cuda(finder().for_cuda(ANY_VERSION, ANY_CUDA)) == ("2.12.0", "13.0")
    assert version_and_cuda(finder().for_cuda(TORCH_2_9, ANY_CUDA)) == ("2.9.1", "12.8")
    assert version_and_cuda(finder().for_cuda(TORCH_2_9, "12")) == ("2.9.1", "12.8")
    assert version_and_cuda(finder().for_cuda(TORCH_2_9, "12.6.3")) == ("2.9.1+cu126", "12.6")
    assert version_and_cuda(finder().for_cuda_major(ANY_VERSION, "12.6")) == ("2.9.1", "12.8")
    assert version_and_cuda(finder().for_cpu(TORCH_2_11)) == ("2.11.0+cpu", "")
    assert version_and_cuda(finder().for_cpu(TORCH_2_9)) == ("2.9.1+cpu", "")

    # For Windows, PyPI has CPU builds alone.
    torches.publish(links, "2.9.1", cuda=None, tag="py3-none-win_amd64")
    torches.publish(pytorch_index / "cu128/torch", "2.9.1+cu128", "12.8", tag="py3-none-win_amd64")
    assert version_and_cuda(finder("win_amd64").for_cuda(ANY_VERSION, ANY_CUDA)) == ("2.9.1+cu128", "12.8")
