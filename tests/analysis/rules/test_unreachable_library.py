"""Test the rule `unreachable-library`: a needed Linux library is installed, but no search path leads to it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `found` lists its errors and warnings as `severity[rule]`.
- `library` and `extension` compile a shared library and an extension module. `package` puts an extension module into
  the wheel `demo`, as `demo._core`.
- `import_error` really imports `demo` with the given wheels installed, and returns the error or an empty string.
- `cublas_wheels` publishes a tiny cuBLAS in nvidia/cublas/lib, and `uses_cublas` writes a wheel that calls it.
"""

import pytest

from tests.support.kit import extension, import_error, library, package, wheel
from tests.support.samples import cublas_wheels, uses_cublas

pytestmark = pytest.mark.quick
ERROR = ["error[unreachable-library]"]


@pytest.mark.parametrize(
    "rpath", [None, "$ORIGIN/nvidia/cublas/lib", "$ORIGIN/../nvidia/cu13/lib", "$ORIGIN/absent/../../nvidia/cublas/lib"]
)
def test_a_missing_or_slightly_wrong_search_path_is_an_error(offline, links, tmp_path, rpath):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=rpath)

    assert offline("check", path).found == ERROR
    assert "libcublas.so.12: cannot open" in import_error(tmp_path, path, provider)


@pytest.mark.parametrize(("tag", "expected"), [("rpath", []), ("runpath", ERROR)])
def test_only_rpath_is_inherited(offline, links, tmp_path, tag, expected):
    inner = library("libinner.so", defines=("inner",))
    outer = library("libouter.so", defines=("outer",), calls=("inner",), links=(inner,))
    provider = wheel(links, "libfoo", files={"libfoo/libouter.so": outer, "libfoo/libinner.so": inner})
    binary = extension("outer", links=[outer], **{tag: "$ORIGIN/../libfoo"})
    path = package(tmp_path, binary, ["libfoo"])

    assert offline("check", path).found == expected
    assert bool(import_error(tmp_path, path, provider)) == bool(expected)


@pytest.mark.parametrize(
    ("member", "rpath"),
    [
        ("demo-1.0.data/platlib/demo/libs/libhelper.so", "$ORIGIN/libs"),  # installed into site-packages
        ("demo-1.0.data/data/lib/libhelper.so", "$ORIGIN/../../.."),  # installed into the environment's lib
    ],
)
def test_data_folders_are_placed_as_an_installer_places_them(offline, tmp_path, member, rpath):
    helper = library("libhelper.so", defines=("help",))
    path = package(tmp_path, extension("help", links=[helper], rpath=rpath), files={member: helper})

    assert offline("check", path).found == []
