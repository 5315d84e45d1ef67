"""Restrict a smoke test (installing and running a wheel) to one Python, and to the libraries of one CUDA release.

Such a pair is one cell of a test matrix. A `Mapped` is a library that the test's process had loaded.

A `Mapped`'s `package` is the distribution that installed it, if any. A CUDA major is a version such as 12, and a
release is one such as 12.6. A component is a part of CUDA, such as cuBLAS, that NVIDIA publishes as one package. Most
components have version numbers of their own, so a table gives the first version in each CUDA release.
"""

import contextlib
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.deps.locate import LocatedWheel
from cuwheel.errors import InputError
from cuwheel.host import pythons
from cuwheel.host.pythons import Python
from cuwheel.results import Mapped, Status
from cuwheel.smoke.outcome import StepOutcome
from cuwheel.smoke.under_test import PackageUnderTest
from cuwheel.util.text import list_first_few
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class SmokeOptions:
    """The flags of `cuwheel smoke` that are not settings."""

    project: str = ""  # the folder of the project whose tests to run
    environment: str = ""  # an environment to test in, instead of a new one
    python: str = ""  # the version of Python to make a new environment with
    cuda: str = ""  # the CUDA release, such as 12.6, or the major, whose libraries to install


def pins_for_release(cuda_release: str) -> Iterator[Requirement]:
    """Yield the versions of NVIDIA's packages that came with a release such as 12.6. A major alone needs no pins."""
    if "." not in cuda_release:
        return
    major = version_tuple(cuda_release)[0]
    for component in libraries.components().values():
        package = component.package(major)
        first_version = releases.first_version(package, cuda_release)
        if not first_version:
            continue
        first_of_each_release = releases.first_versions(component.name, major).values()
        if not first_of_each_release:  # the package is numbered as CUDA is
            yield Requirement(f"{package}=={cuda_release}.*")
            continue
        later_versions = [
            version for version in first_of_each_release if version_tuple(version) > version_tuple(first_version)
        ]
        if later_versions:
            yield Requirement(f"{package}>={first_version},<{later_versions[0]}")
        else:
            yield Requirement(f"{package}>={first_version}")


def select_wheels_for(python: Python, wheels: list[LocatedWheel]) -> list[LocatedWheel]:
    """Return the wheels that a Python can install. A build's folder may hold one for each of several Pythons."""
    target = Target.from_options(python=python.name)
    # A target is a platform and a Python. Its `rank` is None for a wheel whose tags do not fit.
    installable = [wheel for wheel in wheels if target.rank(wheel.path.name) is not None]
    if not installable:
        names = list_first_few([wheel.path.name for wheel in wheels])
        raise InputError(f"{names} cannot be installed on this machine with Python {python.name}")
    return installable


def with_free_threaded_python(under_test: PackageUnderTest, held: contextlib.ExitStack) -> PackageUnderTest:
    """Choose the Python for a wheel that only a free-threaded one installs, unless the user has chosen one.

    A Python that is fetched stays in the cache at least until `held` is closed.
    """
    options = under_test.options
    # `wheel` is None for a package that is installed already.
    # `base_python` is what a new environment is made from, and `existing_python` is in one that the user already has.
    if under_test.wheel is None or options.base_python or options.existing_python:
        return under_test
    # `release` identifies the wheel, and the store gives its listing: its file names and metadata.
    target = Target.for_wheel(options.store.listing_or_download(under_test.release))
    is_for_this_machine = Target.from_options(python=target.python_name).rank(under_test.release.filename) is not None
    if not target.free_threaded or not is_for_this_machine:
        return under_test
    python = pythons.find([target.python_name], options.store.options, held)[0]
    return replace(under_test, options=replace(options, base_python=python.path))


def confirm_release(cuda_release: str, loaded_libraries: Iterable[Mapped]) -> StepOutcome:
    """Run the step `with-cuda`: check that the libraries from NVIDIA's packages were of the release that was asked for.

    A wheel's own requirements may force another CUDA, and the test then proves nothing about the asked release.
    """
    from_nvidia = [loaded for loaded in loaded_libraries if libraries.component_of(loaded.package or "")]
    if not from_nvidia:
        return StepOutcome.skipped("it loaded no library of NVIDIA's packages")
    pins = {pin.name: pin.specifier for pin in pins_for_release(cuda_release)}
    major = version_tuple(cuda_release)[0]
    strays = [loaded for loaded in from_nvidia if not _is_of_release(loaded, major, pins)]
    if strays:
        reason = f"CUDA {cuda_release} was asked for, and the wheel loaded {_list_packages(strays)}"
        return StepOutcome(reason, Status.FAILED)
    return StepOutcome(f"{_list_packages(from_nvidia)}, of CUDA {cuda_release}")


def _is_of_release(loaded: Mapped, major: int, pins: Mapping[str, SpecifierSet]) -> bool:
    """Return whether a library's package is of a major, and within its pin if it has one."""
    package = loaded.package or ""
    version = loaded.version or "0"
    if releases.package_major(package, version) != major:
        return False
    return package not in pins or pins[package].contains(version, prereleases=True)


def _list_packages(loaded_libraries: list[Mapped]) -> str:
    return list_first_few(sorted({f"{loaded.package} {loaded.version}" for loaded in loaded_libraries}))
