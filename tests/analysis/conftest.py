"""Fixtures for the tests of the rules."""

import pytest

from tests.support.kernels import compiled
from tests.support.kit import wheel


@pytest.fixture
def check_kernels(offline, toolkit, tmp_path):
    """Return a function that checks a wheel with real device code, in `demo/liba.so` and perhaps `demo/libb.so`.

    Each library is given as a list of its fatbins, and each fatbin as a string of targets such as "sm_80 compute_80".
    """

    def check(*fatbins_of_each_library, flags=()):
        files = {}
        for letter, fatbins in zip("ab", fatbins_of_each_library, strict=False):
            files[f"demo/lib{letter}.so"] = compiled(toolkit, *fatbins)
        return offline("check", wheel(tmp_path, "demo", files=files), *flags)

    return check
