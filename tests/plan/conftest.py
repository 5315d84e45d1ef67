"""Provide the fixture for testing `cuwheel plan`, which turns a matrix file into the jobs of a GitHub workflow."""

from pathlib import Path

import pytest


@pytest.fixture
def plan(cuwheel):
    """Return a function that writes a matrix file, from text or bytes, and a pyproject.toml, and then runs `plan`."""

    def run(matrix, *flags, pyproject=""):
        if isinstance(matrix, str):
            matrix = matrix.encode()
        Path(".github").mkdir(exist_ok=True)
        Path(".github/cuwheel.yml").write_bytes(matrix)
        Path("pyproject.toml").write_text(pyproject)
        return cuwheel("plan", *flags)

    return run
