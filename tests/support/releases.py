"""A small package and its dependencies, released one version at a time, for a sweep to find."""

from tests.support import samples
from tests.support.kit import wheel


def publish_cublas(links, version, *functions):
    files = {"nvidia/cublas/lib/libcublas.so.12": samples.cublas(*functions)}
    return wheel(links, "nvidia-cublas-cu12", version, files)


def publish_demo(links):
    """It calls `cublasNew`."""
    publish_cublas(links, "12.6.0.22", "cublasOld", "cublasNew")
    wheel(links, "bystander", files={"bystander.py": ""})
    requires = ["bystander", "nvidia-cublas-cu12>=12.6"]
    return samples.uses_cublas(links, "cublasNew", requires, rpath=samples.TO_CUBLAS)
