"""Programs from conda-forge, installed once into the cache."""

import os

import pytest

from cuwheel import config
from cuwheel.host import conda_prefixes


def conda_prefix(package):
    with conda_prefixes.installed(
        [package.replace("=", " ") + ".*" * ("=" in package)], config.load({}).index_options
    ) as prefix:
        return prefix


def conda_program(package, program):
    return conda_prefix(package) / "bin" / program


def unavailable(reason):
    """A missing tool skips a test on a developer's machine, and fails it in CI."""
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)
