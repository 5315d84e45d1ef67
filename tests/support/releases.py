"""Publish a small package and its dependencies, one version at a time, for the tests of `cuwheel sweep`.

A sweep is the scheduled check of a wheel against its newest dependencies.
`links` is a folder of wheels that stands in for a package index.
"""

from tests.support import samples
from tests.support.kit import write_wheel


def publish_cublas(links, version, *functions):
    """Release a cuBLAS that exports these functions, and return its wheel."""
    files = {"nvidia/cublas/lib/libcublas.so.12": samples.fake_cublas(*functions)}
    return write_wheel(links, "nvidia-cublas-cu12", version, files)


def publish_demo(links):
    """Release `demo` and a working version of each of its dependencies, and return the wheel of `demo`.

    `demo` calls `cublasNew`, so a cuBLAS that lacks it breaks `demo`. It also requires `bystander`, and never uses it.
    """
    publish_cublas(links, "12.6.0.22", "cublasOld", "cublasNew")
    write_wheel(links, "bystander", files={"bystander.py": ""})
    requires = ["bystander", "nvidia-cublas-cu12>=12.6"]
    return samples.write_demo_using_cublas(links, "cublasNew", requires, rpath=samples.RPATH_TO_CUBLAS)
