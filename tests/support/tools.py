"""Get the programs that tests need from conda-forge. Each is installed once, into the user's cache."""

import os

import pytest

from cuwheel import config
from cuwheel.host import conda_prefixes


def conda_prefix(package):
    """Return the folder of a conda environment with one package, given as `patchelf` or as `python=3.12`."""
    name, has_version, version = package.partition("=")
    spec = name
    if has_version:
        spec = f"{name} {version}.*"
    with conda_prefixes.install_and_hold([spec], config.load({}).index_options) as prefix:
        return prefix


def conda_program(package, program):
    """Install a conda package, and return the path of one of its programs."""
    return conda_prefix(package) / "bin" / program


def skip_or_fail(reason):
    """End a test that lacks a tool: skip it on a developer's machine, and fail it in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
