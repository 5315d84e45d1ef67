"""Provide fixtures that install small, fake CUDA toolkits into a separate cache for each test.

They come from a mirror: a folder in the layout of NVIDIA's download server, which cuwheel calls the source `redist`. A
manifest there lists the archives of one CUDA release.

`CUDART_CONTENT` is random bytes that make libcudart large enough for a download to be cut short. `PLATFORM_FLAGS` ask
for a Linux toolkit even on Windows.

The fixture `serve` starts an HTTP server on loopback.
"""

import pytest

from tests.support import mirrors
from tests.support.kit import REPO_ROOT
from tests.support.small_toolkits import CUDART_CONTENT, PLATFORM_FLAGS


@pytest.fixture
def mirror(tmp_path):
    """Return a folder with the archives of CUDA 12.6.3: the compiler and cuBLAS."""
    cublas_members = {"include/cublas_v2.h": "", "lib/libcublas.so.12": "", "lib/libcublas_static.a": ""}
    return mirrors.publish_small_toolkit(
        tmp_path / "mirror", padding=CUDART_CONTENT, libcublas=("12.6.4.1", cublas_members)
    )


@pytest.fixture
def serve_mirror(serve, mirror):
    """Return a function that serves `mirror` on loopback, and returns its URL and the list of requests that it gets."""

    def start(intercept=None, lists_folders=True):
        """Start the server. `intercept` gets each request's handler first, and returns true if it has answered."""
        requests = []
        address = serve(mirrors.make_handler(mirror, requests, intercept, lists_folders))
        return f"http://{address}", requests

    return start


@pytest.fixture
def run_toolkit(cuwheel, tmp_path):
    """Return a function that runs a `cuwheel toolkit` command, by default on the folder of `mirror`."""

    def run(command, *arguments, mirror=tmp_path / "mirror", source="redist", cache="cache"):
        flags = ("--source", source, "--mirror", mirror, "--cache-dir", tmp_path / cache)
        return cuwheel("toolkit", command, *PLATFORM_FLAGS, *arguments, *flags)

    return run


@pytest.fixture
def nvidia_manifests():
    """Return the folder of NVIDIA's own manifests. They are outside the repository, so skip if they are absent."""
    folder = REPO_ROOT.parent / "shared/redist"
    if not folder.is_dir():
        pytest.skip("NVIDIA's manifests are not in ../shared")
    return folder
