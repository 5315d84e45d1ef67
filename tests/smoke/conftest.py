"""Provide the fixture for testing `cuwheel smoke`, which installs a wheel, imports it and, with a GPU, runs it."""

import pytest

from tests.support.kit import compile_extension, write_demo_wheel


@pytest.fixture
def plain_wheel(tmp_path):
    """Return a wheel with one extension module, which uses no CUDA."""
    return write_demo_wheel(tmp_path, compile_extension())
