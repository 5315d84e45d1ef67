"""The rule `driver-link`."""

import pytest

from tests.support.kit import extension, library, package
from tests.support.samples import driver

pytestmark = pytest.mark.quick


def test_an_extension_module_that_links_the_driver_is_a_warning(offline, tmp_path):
    path = package(tmp_path, extension("cuInit", links=[driver()]))

    assert offline("check", path).found == ["warning[driver-link]"]


def test_a_library_that_is_opened_later_may_link_the_driver(offline, tmp_path):
    files = {"demo/libopened_later.so": library(calls=("cuInit",), links=(driver(),))}
    path = package(tmp_path, extension(), files=files)

    assert offline("check", path).found == []
