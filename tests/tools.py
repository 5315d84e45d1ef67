"""Programs from conda-forge, installed once into the cache."""

from cuwheel import config
from cuwheel.build import prefixes


def conda_prefix(package):
    with prefixes.installed([package.replace("=", " ") + ".*" * ("=" in package)], config.load({})) as prefix:
        return prefix


def conda_program(package, program):
    return conda_prefix(package) / "bin" / program
