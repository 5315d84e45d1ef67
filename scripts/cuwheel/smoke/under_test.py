"""Turn a WHEEL argument of `cuwheel smoke`, which installs and runs wheels, into an installed package to test.

A `LocatedWheel` is a wheel's file on disk, with the extras that the argument named. A `Release` is a name, a version
and a location. The `WheelStore` downloads wheels and runs uv. A `PythonEnvironment` is an interpreter with its
environment variables, and its "installation" lists the distributions that it has. A `Target` is a platform and a Python
version, and ranks a wheel as None if it cannot install it.
"""

import logging
import os
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cuwheel.deps.installation import Installation
from cuwheel.deps.locate import LocatedWheel, locate_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import CuwheelError, InputError
from cuwheel.host.installed_package import ImportOptions, InstalledPackage
from cuwheel.host.python_environment import PythonEnvironment, find_users_pythons
from cuwheel.remote.urls import local_path
from cuwheel.util import process
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class InstallOptions:
    """Where and how the wheels of one run are installed."""

    store: WheelStore
    import_options: ImportOptions
    extras: tuple[str, ...] = ()  # from --extra
    existing_python: str = ""  # the Python of an environment to install into; empty to make a new environment
    base_python: str = ""  # the Python to make new environments from, if not the default one
    # To set in each new environment, unless the user has set them.
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class PackageUnderTest:
    """What one round of smoke's steps tests: a wheel to install, or else a package that is installed already."""

    options: InstallOptions
    wheel: LocatedWheel | None = None
    already_installed: InstalledPackage | None = None
    scratch: Path = Path()  # a folder for its environments, once it is being tested

    @property
    def release(self) -> Release:
        """Return its name, its version and its location."""
        if self.already_installed:
            return self.already_installed.installation.releases[self.already_installed.name]
        assert self.wheel is not None
        return self.wheel.release

    @property
    def path(self) -> str:
        """Return the path that stands for it in the result: the wheel's, or that of its installed metadata."""
        if self.wheel:
            return str(self.wheel.path)
        return self.release.location

    @property
    def extras(self) -> tuple[str, ...]:
        """Return the extras that the user asked for, in the argument or with --extra."""
        if self.wheel:
            return (*self.wheel.extras, *self.options.extras)
        return self.options.extras

    def with_hosts(self, hosts: Sequence[str]) -> "PackageUnderTest":
        """Return the same wheel, to be installed beside more packages as if --with named them.

        A host is a package that the wheel's users install beside it, such as the program that a plugin is for.
        """
        import_options = self.options.import_options
        import_options = replace(import_options, with_=(*import_options.with_, *hosts))
        return replace(self, options=replace(self.options, import_options=import_options))

    def requirements(self, extras: tuple[str, ...]) -> list[str]:
        """Return the requirements that make uv install the wheel with these extras, and the packages of --with."""
        assert self.wheel is not None
        path = self.wheel.path.absolute()
        name = parse_name(path.name)
        # A wheel variant has an additional label at the end of its file name. uv refuses that, so it gets a plain copy.
        if name.variant:
            plain_copy = self.scratch / name.without_variant
            if not plain_copy.exists():
                shutil.copyfile(path, plain_copy)
            path = plain_copy
        return [f"{self.wheel.release.name}[{','.join(extras)}] @ {path.as_uri()}", *self.options.import_options.with_]

    def install_wheel_alone(self, environment: PythonEnvironment) -> None:
        """Install the wheel alone, so that a later install of `requirements` adds only the other packages.

        uv would keep an unpacked copy of each new build for ever, so a local wheel gets a cache that ends with the run.
        """
        flags = ["--no-deps", f"--reinstall-package={self.release.name}"]
        if local_path(self.release.location):
            flags += [f"--cache-dir={self.scratch / 'uv'}", "--link-mode=hardlink"]  # a symbolic link would dangle
        wheel, *_hosts = self.requirements(())
        environment.install([wheel], *flags)

    def create_environment(self, folder_name: str) -> PythonEnvironment:
        """Make an empty environment in the scratch folder."""
        base_python = self.options.base_python or process.base_python()
        environment = PythonEnvironment.create(self.scratch / folder_name, self.options.store, base_python)
        environment.variables = {**self.options.variables, **environment.variables}
        return environment

    def as_installed_in(
        self, environment: PythonEnvironment, installation: Installation, extras: tuple[str, ...]
    ) -> InstalledPackage:
        """Return the package as it is in an environment. `installation` is what installing it there has returned."""
        return InstalledPackage(environment, installation, self.release.name, extras, self.options.import_options)

    def install(self) -> InstalledPackage:
        """Install the wheel with the user's extras, into the user's environment or a new one."""
        if self.already_installed:
            return self.already_installed
        assert self.wheel is not None
        file_name = self.wheel.path.name
        log.info("installing %s", file_name)
        if self.options.existing_python:
            environment = PythonEnvironment.existing(self.options.existing_python, self.options.store)
        else:
            environment = self.create_environment("environment")
        # Whoever chose a base Python has matched the wheel to it.
        if not self.options.base_python and not _is_installable(file_name, environment):
            raise InputError(
                f"{file_name} cannot be installed on this machine with this Python; --with-python chooses another"
            )
        self.install_wheel_alone(environment)
        installation = environment.install(self.requirements(self.extras))
        return self.as_installed_in(environment, installation, self.extras)


def _is_installable(wheel_name: str, environment: PythonEnvironment) -> bool:
    """Return whether an environment takes a wheel's tags. A new environment has the Python that runs cuwheel."""
    target = Target.from_options() if environment.is_new else environment.read_installation().target
    return target.rank(wheel_name) is not None


def find_packages_to_test(
    argument: str, options: InstallOptions, platform: str, python_version: str
) -> list[PackageUnderTest]:
    """Return what an argument names: a wheel, a folder of wheels, or a requirement.

    If the user names an environment that already meets the requirement, that installed copy is tested. Without a named
    environment, an installed copy is tested only if no index has the requirement.
    """
    if options.existing_python:
        installed = _find_installed(argument, options, [options.existing_python])
        if installed:
            return [PackageUnderTest(options, already_installed=installed)]
    try:
        wheels = locate_wheels([argument], options.store, platform, python_version)
    except CuwheelError:
        if options.existing_python:
            raise
        installed = _find_installed(argument, options, find_users_pythons())
        if installed is None:
            raise
        log.warning("no index has %s, so the copy that %s has is tested", argument, installed.environment.python)
        return [PackageUnderTest(options, already_installed=installed)]
    return [PackageUnderTest(options, wheel=wheel) for wheel in wheels]


def _find_installed(argument: str, options: InstallOptions, pythons: list[str]) -> InstalledPackage | None:
    """Return the package that meets a requirement, in the first of these Pythons that has one."""
    try:
        requirement = Requirement(argument)
    except InvalidRequirement:
        return None
    if _names_wheel_files(argument):
        return None
    for python in pythons:
        environment = PythonEnvironment.existing(python, options.store)
        installation = environment.read_installation()
        name = installation.find_package(requirement.name)
        if name and requirement.specifier.contains(installation.releases[name].version, prereleases=True):
            extras = (*sorted(requirement.extras), *options.extras)
            return InstalledPackage(environment, installation, name, extras, options.import_options)
    return None


def _names_wheel_files(argument: str) -> bool:
    """Return whether an argument is a wheel or a folder of wheels. Either may also read as a requirement."""
    if argument.endswith(".whl"):
        return True
    return os.path.isdir(argument) and any(Path(argument).glob("*.whl"))
