"""Test the rule `unreachable-library`: a needed Linux library is installed, but no search path leads to it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `compile_library` and `compile_extension` compile a shared library and an extension module. `write_demo_wheel` puts an
  extension module into the wheel `demo`, as `demo._core`.
- `install_and_get_error` really imports `demo` with the given wheels installed, and returns the error or an empty
  string.
- `write_cublas_wheels` publishes a tiny cuBLAS in nvidia/cublas/lib, and `write_demo_using_cublas` writes a wheel that
  calls it.
"""

import pytest

from tests.support.kit import compile_extension, compile_library, install_and_get_error, write_demo_wheel, write_wheel
from tests.support.samples import write_cublas_wheels, write_demo_using_cublas

ERROR = ["error[unreachable-library]"]


@pytest.mark.parametrize(
    "rpath", [None, "$ORIGIN/nvidia/cublas/lib", "$ORIGIN/../nvidia/cu13/lib", "$ORIGIN/absent/../../nvidia/cublas/lib"]
)
def test_a_missing_or_slightly_wrong_search_path_is_an_error(offline, links, tmp_path, rpath):
    provider = write_cublas_wheels(links)["12.6.0.22"]
    path = write_demo_using_cublas(tmp_path, rpath=rpath)

    assert offline("check", path).found == ERROR
    assert "libcublas.so.12: cannot open" in install_and_get_error(tmp_path, path, provider)


@pytest.mark.parametrize(("tag", "expected"), [("rpath", []), ("runpath", ERROR)])
def test_only_rpath_is_inherited(offline, links, tmp_path, tag, expected):
    inner = compile_library("libinner.so", defines=("inner",))
    outer = compile_library("libouter.so", defines=("outer",), calls=("inner",), links=(inner,))
    provider = write_wheel(links, "libfoo", files={"libfoo/libouter.so": outer, "libfoo/libinner.so": inner})
    binary = compile_extension("outer", links=[outer], **{tag: "$ORIGIN/../libfoo"})
    path = write_demo_wheel(tmp_path, binary, ["libfoo"])

    assert offline("check", path).found == expected
    assert bool(install_and_get_error(tmp_path, path, provider)) == bool(expected)


@pytest.mark.parametrize(
    ("member", "rpath"),
    [
        ("demo-1.0.data/platlib/demo/libs/libhelper.so", "$ORIGIN/libs"),  # installed into site-packages
        ("demo-1.0.data/data/lib/libhelper.so", "$ORIGIN/../../.."),  # installed into the environment's lib
    ],
)
def test_data_folders_are_placed_as_an_installer_places_them(offline, tmp_path, member, rpath):
    helper = compile_library("libhelper.so", defines=("help",))
    path = write_demo_wheel(tmp_path, compile_extension("help", links=[helper], rpath=rpath), files={member: helper})

    assert offline("check", path).found == []
