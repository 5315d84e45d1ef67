"""The fixture for tests that need a project and do not care which."""

import pytest

from tests.support.projects import standard_pyproject, write_project


@pytest.fixture
def demo(tmp_path):
    """Make the current folder a small project. Its empty `.git` keeps `init` from any repository further up."""
    (tmp_path / ".git").mkdir()
    return write_project(tmp_path, {"pyproject.toml": standard_pyproject("setuptools", "setuptools.build_meta")})
