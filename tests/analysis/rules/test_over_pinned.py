"""The rule `over-pinned`."""

import pytest

from tests.support.samples import TO_CUBLAS, cublas_wheels, uses_cublas

pytestmark = pytest.mark.quick


@pytest.mark.parametrize(("bound", "shut_out"), [("==12.4.2.65", "12.0.1.189"), ("<12.5", "12.6.0.22")])
def test_a_bound_that_shuts_out_a_working_version_is_a_note(offline, links, tmp_path, bound, shut_out):
    cublas_wheels(links)
    path = uses_cublas(tmp_path, requires=[f"nvidia-cublas-cu12{bound}"], rpath=TO_CUBLAS)

    (finding,) = offline("check", path).findings("over-pinned")

    assert finding["severity"] == "note"
    assert f"shuts out {shut_out}" in finding["message"]


def test_a_bound_that_lets_every_working_version_in_is_quiet(offline, links, tmp_path):
    cublas_wheels(links)
    path = uses_cublas(tmp_path, requires=["nvidia-cublas-cu12>=12"], rpath=TO_CUBLAS)

    assert offline("check", path).findings("over-pinned") == []
