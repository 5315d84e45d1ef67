"""Get the programs that tests need from conda-forge and npm. Each is installed once, into the user's cache."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from cuwheel import config
from cuwheel.catalog.versions import version_tuple
from cuwheel.host import conda_prefixes
from cuwheel.storage.locks import hold_lock

_OLDEST_NODE = (20, 10)  # the first with import attributes


def conda_prefix(package):
    """Return the folder of a conda environment with one package, given as `patchelf` or as `python=3.12`."""
    name, has_version, version = package.partition("=")
    spec = name
    if has_version:
        spec = f"{name} {version}.*"
    # The lock that keeps the environment from being pruned is released again on return.
    with conda_prefixes.install_and_hold([spec], config.load({}).package_source_options) as prefix:
        return prefix


def conda_program(package, program):
    """Install a conda package, and return the path of one of its programs."""
    return conda_prefix(package) / "bin" / program


def node_folder():
    """Return the folder that has `node` and `npm`: this machine's if it is recent enough, or else conda-forge's."""
    node = shutil.which("node")
    if node and Path(node).with_name("npm").exists():
        version = subprocess.check_output([node, "--version"], text=True)
        if version_tuple(version.strip().removeprefix("v")) >= _OLDEST_NODE:
            return Path(node).parent
    return conda_prefix("nodejs=22") / "bin"


def npm_package(name, version):
    """Install a package from npm's registry, without running any script of it, and return its folder."""
    prefix = config.load({}).cache.root / "npm" / f"{name.replace('/', '-')}-{version}"
    finished = prefix / "cuwheel-installed"
    prefix.mkdir(parents=True, exist_ok=True)
    with hold_lock(prefix / "install.lock"):
        if not finished.exists():
            folder = node_folder()
            env = os.environ | {"PATH": os.pathsep.join([str(folder), os.environ["PATH"]])}
            flags = ["--prefix", prefix, "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier"]
            subprocess.run([folder / "npm", "install", *flags, f"{name}@{version}"], env=env, check=True)
            finished.touch()
    return prefix / "node_modules" / name


def skip_unless_in_ci(reason):
    """End a test that lacks a tool: skip it on a developer's machine, and fail it in CI."""
    if os.environ.get("CI"):
        pytest.fail(reason)
    pytest.skip(reason)
