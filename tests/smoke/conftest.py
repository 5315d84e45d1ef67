"""Fixtures for the tests of `cuwheel smoke`."""

import pytest

from tests.support.kit import extension, package


@pytest.fixture
def plain_wheel(tmp_path):
    """Return a wheel with one extension module, which uses no CUDA."""
    return package(tmp_path, extension())
