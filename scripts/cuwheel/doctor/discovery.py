"""Find the installed packages that `doctor` is to look at, and the Python that has them."""

from typing import NamedTuple

from cuwheel.binary import elf, pe
from cuwheel.catalog import libraries
from cuwheel.deps.installation import Installation
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.host.python_environment import PythonEnvironment
from cuwheel.util.text import suggestion


class FoundPackages(NamedTuple):
    """Some packages of one Python environment."""

    environment: PythonEnvironment  # runs code in that environment
    installation: Installation  # all that is installed there
    names: list[str]  # the distributions to look at


def find_packages(name: str, pythons: list[str], store: WheelStore) -> FoundPackages:
    """Look in each Python until one has the package or, without a name, any package that uses CUDA.

    A named package that none of them has is an error. Otherwise the last Python is returned, with no names.
    """
    for python in pythons:
        environment = PythonEnvironment.existing(python, store, isolated=False)
        installation = environment.read_installation()
        if names := _select_distributions(name, installation):
            return FoundPackages(environment, installation, names)
    if not name:
        return FoundPackages(environment, installation, names=[])
    hint = suggestion(name, list(installation.releases))
    if not hint.endswith("?"):  # no name is close, and the list of all would not help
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
    for path, owner in installation.owners.items():
        paths_by_owner.setdefault(owner, []).append(path)
    users = []
    for owner, paths in sorted(paths_by_owner.items()):
        if not is_nvidia_package(owner) and any(_uses_cuda(path, installation.target.windows) for path in paths):
            users.append(owner)
    return users


def _uses_cuda(path: str, windows: bool) -> bool:
    """Return whether a binary has device code, or links CUDA or a wrapper from `cuwheel wrap`. Little is read of it."""
    read_needs = pe.read_needs if windows else elf.read_needs
    needs, has_device_code = read_needs(path)
    if has_device_code:
        return True
    return any(libraries.identify(name) or libraries.is_driver(name) or "cuwheel_" in name for name in needs)
