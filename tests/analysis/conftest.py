"""Provide the fixture for testing the rules of `cuwheel check` on real GPU code.

The fixture `offline` runs a command line with an empty cache and no package index.
"""

import pytest

from tests.support.kernels import compile_kernels
from tests.support.kit import write_wheel


@pytest.fixture
def check_kernels(offline, toolkit, tmp_path):
    """Return a function that runs `cuwheel check` on a new wheel with GPU code in `demo/liba.so` and `demo/libb.so`.

    It takes one or two libraries. Each is a list of fatbins (containers of GPU code), and each fatbin is a string of
    the targets to compile for, such as "sm_80 compute_80". `toolkit`, a real CUDA 13.0, compiles them.
    """

    def check(*fatbins_of_each_library, flags=()):
        files = {}
        for letter, fatbins in zip("ab", fatbins_of_each_library, strict=False):
            files[f"demo/lib{letter}.so"] = compile_kernels(toolkit, *fatbins)
        return offline("check", write_wheel(tmp_path, "demo", files=files), *flags)

    return check
