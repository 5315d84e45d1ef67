"""The rule `needless-rpath`."""

import pytest

from tests.support.kit import extension, package
from tests.support.samples import TO_CUBLAS, cublas, cublas_wheels

pytestmark = pytest.mark.quick
OPENS_CUBLAS = 'void *dlopen(const char *, int); void *later(void) { return dlopen("libcublas.so.12", 2); }'


def test_a_path_is_needless_unless_a_link_or_a_dlopen_uses_it(offline, links, tmp_path):
    cublas_wheels(links)

    def count_notes(binary):
        path = package(tmp_path, binary, ["nvidia-cublas-cu12"])
        return len(offline("check", path).findings("needless-rpath"))

    assert count_notes(extension(rpath=TO_CUBLAS)) == 1
    assert count_notes(extension(rpath=TO_CUBLAS, code=OPENS_CUBLAS)) == 0
    assert count_notes(extension("cublasOld", links=[cublas()], rpath=TO_CUBLAS)) == 0
