"""The rule `bundled-driver`."""

import pytest

from tests.support.kit import extension, library, package

pytestmark = pytest.mark.quick


@pytest.mark.parametrize("name", ["libcuda.so.1", "libcuda-0123abcd.so.1", "libinnocent.so"])
def test_a_copy_is_found_under_any_name(offline, tmp_path, name):
    member = f"demo.libs/{name}"
    copy = library(name, defines=("cuInit", "cuDriverGetVersion"))
    path = package(tmp_path, extension(), files={member: copy})

    (finding,) = offline("check", path).findings("bundled-driver")

    assert finding["severity"] == "error"
    assert finding["binary"] == member


def test_a_forwarder_to_the_driver_is_no_driver(offline, tmp_path):
    forwarder = "void *dlopen(const char *, int); char name[99]; int cuInit(void) { return !dlopen(name, 2); }"
    path = package(tmp_path, extension(code=forwarder))

    assert offline("check", path).found == []
