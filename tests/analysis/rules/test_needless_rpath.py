"""Test the rule `needless-rpath`: a binary has a search path into NVIDIA's packages, and never uses it.

From the shared fixtures and helpers:
- `offline` runs cuwheel with no package index. It finds only the wheels in the folder `links`.
- A run's `findings(rule)` lists the faults that it reported under one rule.
- `compile_extension` compiles an extension module, and `write_demo_wheel` puts it into the wheel `demo`, as
  `demo._core`.
- `fake_cublas` builds a stand-in for cuBLAS, `write_cublas_wheels` publishes it, and `RPATH_TO_CUBLAS` is the search
  path to it.
"""

import pytest

from tests.support.kit import compile_extension, write_demo_wheel
from tests.support.samples import RPATH_TO_CUBLAS, fake_cublas, write_cublas_wheels

pytestmark = pytest.mark.quick  # fast, and needs no download, Wine or act
OPENS_CUBLAS = 'void *dlopen(const char *, int); void *later(void) { return dlopen("libcublas.so.12", 2); }'


def test_a_path_is_needless_unless_a_link_or_a_dlopen_uses_it(offline, links, tmp_path):
    write_cublas_wheels(links)

    def count_notes(binary):
        path = write_demo_wheel(tmp_path, binary, ["nvidia-cublas-cu12"])
        return len(offline("check", path).findings("needless-rpath"))

    assert count_notes(compile_extension(rpath=RPATH_TO_CUBLAS)) == 1
    assert count_notes(compile_extension(rpath=RPATH_TO_CUBLAS, code=OPENS_CUBLAS)) == 0
    assert count_notes(compile_extension("cublasOld", links=[fake_cublas()], rpath=RPATH_TO_CUBLAS)) == 0
