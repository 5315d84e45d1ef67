"""Find the installed packages that `doctor` is to look at, and the Python that has them.

`cuwheel doctor` explains why an installed CUDA package does not load. The `WheelStore` is only passed on: it reads and
caches what a package's files hold. A CUDA "component" is a part of the toolkit, such as cuBLAS.
"""

from typing import NamedTuple

from cuwheel.binary import elf, pe
from cuwheel.catalog import libraries
from cuwheel.deps.installation import Installation
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.host.python_environment import PythonEnvironment
from cuwheel.util.text import did_you_mean


class FoundPackages(NamedTuple):
    """The packages to diagnose, and the Python environment that has them."""

    environment: PythonEnvironment  # runs code in that environment
    installation: Installation  # all that is installed there
    names: list[str]  # the distributions to look at


def find_packages(name: str, pythons: list[str], store: WheelStore) -> FoundPackages:
    """Return the packages to diagnose, from the first of `pythons` that has any.

    These are the package `name` or, if `name` is empty, all packages that use CUDA. If no Python has the named package,
    raise. If no name was given and no package uses CUDA, return the last Python with an empty list.
    """
    for python in pythons:
        # Not `isolated`, so that it runs with all the user's environment variables, which may be what is wrong.
        environment = PythonEnvironment.existing(python, store, isolated=False)
        installation = environment.read_installation()
        if names := _select_distributions(name, installation):
            return FoundPackages(environment, installation, names)
    if not name:
        return FoundPackages(environment, installation, names=[])
    hint = did_you_mean(name, list(installation.releases))
    if not hint.endswith("?"):  # `did_you_mean` found no close name, and listed the names instead
        hint = "give the Python that has it with --python"
    raise InputError(f"{name} is not installed for {environment.python}; {hint}")


def is_nvidia_package(name: str) -> bool:
    """Return whether a distribution is a part of CUDA, rather than a user of it."""
    return name.startswith(("nvidia-", "cuda-toolkit", "cuda-pathfinder")) or libraries.component_of(name) is not None


def _select_distributions(name: str, installation: Installation) -> list[str]:
    if not name:
        return _find_cuda_users(installation)
    if distribution := installation.find_package(name):
        return [distribution]
    return []


def _find_cuda_users(installation: Installation) -> list[str]:
    paths_by_owner: dict[str, list[str]] = {}
    for path, owner in installation.owners.items():  # each installed binary, with the distribution that installed it
        paths_by_owner.setdefault(owner, []).append(path)
    users = []
    for owner, paths in sorted(paths_by_owner.items()):
        if not is_nvidia_package(owner) and any(_uses_cuda(path, installation.target.windows) for path in paths):
            users.append(owner)
    return users


def _uses_cuda(path: str, windows: bool) -> bool:
    """Return whether a binary has GPU code, or links a CUDA library. Only its headers and import tables are read.

    A link to a library whose name contains `cuwheel_` counts too: `cuwheel wrap` adds those to forward calls to CUDA.
    """
    read_needs = pe.read_needs if windows else elf.read_needs
    needs, has_device_code = read_needs(path)
    if has_device_code:
        return True
    return any(libraries.identify(name) or libraries.is_driver_library(name) or "cuwheel_" in name for name in needs)
