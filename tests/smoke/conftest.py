"""Provide the fixture for testing `cuwheel smoke`, which installs a wheel, imports it and, with a GPU, runs it."""

import pytest

from tests.support.kit import extension, package


@pytest.fixture
def plain_wheel(tmp_path):
    """Return a wheel with one extension module, which uses no CUDA."""
    return package(tmp_path, extension())
