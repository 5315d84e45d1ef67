"""The rule `split-install`."""

import pytest

from tests.support.kit import python, unpack
from tests.support.samples import TO_CUBLAS, cublas_wheels, uses_cublas

pytestmark = pytest.mark.quick


def test_a_relative_search_path_needs_one_site_packages(offline, links, tmp_path):
    provider = cublas_wheels(links)["12.6.0.22"]
    path = uses_cublas(tmp_path, rpath=TO_CUBLAS)

    (finding,) = offline("check", path).findings("split-install")
    real_import = python("import demo", unpack(tmp_path / "one", path), unpack(tmp_path / "two", provider))

    assert finding["severity"] == "note"
    assert real_import.returncode != 0
