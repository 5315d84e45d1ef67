"""Test the rule `needless-rpath`: a binary has a search path into NVIDIA's packages, and never uses it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `extension` compiles an extension module, and `package` puts it into the wheel `demo`, as `demo._core`.
- `cublas` builds a stand-in for cuBLAS, `cublas_wheels` publishes it, and `TO_CUBLAS` is the search path to it.
"""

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
