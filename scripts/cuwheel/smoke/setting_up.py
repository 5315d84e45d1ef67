"""Get from a WHEEL argument to a package that is installed in the environment under test."""

import contextlib
import logging
import os
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from packaging.requirements import InvalidRequirement, Requirement

from cuwheel.catalog import libraries, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.deps.locate import LocatedWheel, locate
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import CuwheelError, InputError, MachineError
from cuwheel.host.loading import ImportOptions, Loading, Package
from cuwheel.host.sandbox import Sandbox, users_pythons
from cuwheel.results import Runner
from cuwheel.util import process
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Subject:
    """A wheel to install, or a package that is installed already."""

    store: WheelStore
    options: ImportOptions
    asked_extras: tuple[str, ...] = ()  # by --extra
    variables: dict[str, str] = field(default_factory=dict)  # to set in each new environment
    wheel: LocatedWheel | None = None
    installed: Package | None = None
    python: str = ""  # the environment to install into
    base: str = ""  # or the Python to make a new one from
    folder: Path = Path()  # scratch space, once it is being tested

    @property
    def release(self) -> Release:
        if self.installed:
            return self.installed.installation.releases[self.installed.name]
        assert self.wheel is not None
        return self.wheel.release

    @property
    def path(self) -> str:
        return str(self.wheel.path) if self.wheel else self.release.location

    @property
    def extras(self) -> tuple[str, ...]:
        """Return those that the user asked for."""
        return (*(self.wheel.extras if self.wheel else ()), *self.asked_extras)

    def requirement(self, extras: tuple[str, ...]) -> str:
        assert self.wheel is not None
        path = self.wheel.path.absolute()
        if (name := parse_name(path.name)).variant:  # uv takes no variant, so it gets the wheel under a plain name
            plain = self.folder / name.plain
            path = plain if plain.exists() else Path(shutil.copyfile(path, plain))
        return f"{self.wheel.release.name}[{','.join(extras)}] @ {path.as_uri()}"

    def new_sandbox(self, folder: Path) -> Sandbox:
        sandbox = Sandbox.create(folder, self.store, self.base or process.base_python())
        sandbox.env = self.variables | sandbox.env
        return sandbox

    def install(self, folder: Path) -> Package:
        if self.installed:
            return self.installed
        assert self.wheel is not None
        log.info("installing %s", self.wheel.path.name)
        name, extras = self.wheel.release.name, self.extras
        sandbox = Sandbox.given(self.python, self.store) if self.python else self.new_sandbox(folder)
        if (
            not self.base
            and (Target.chosen() if sandbox.new else sandbox.look().target).rank(self.wheel.path.name) is None
        ):
            raise InputError(f"{self.wheel.path.name} cannot be installed on this machine with this Python")
        sandbox.install([self.requirement(extras)], f"--reinstall-package={name}")
        return Package(sandbox, sandbox.look(), name, extras, self.options)

    def with_libraries(self, loading: Loading, runner: Runner) -> Iterator[Package]:
        """If a wrapped wheel leaves CUDA to an extra and found none of its own: with the newest that can be had.

        The libraries of a binary that the import does not need may be left to an extra too.
        """
        package = loading.package
        imported = {file.member for file in loading.own_at_import}
        left_to_extras = (
            wrapped
            for wrapped in package.facts.wrapped
            if wrapped.optional or (imported and wrapped.wrapper not in imported)
        )
        majors = {int(major) for wrapped in left_to_extras for major in wrapped.spans}
        foreign = any(one.package is None and not libraries.driver_named(one.name) for one in loading.mapped)
        chosen = any(wrapping.extra(major) in package.extras for major in majors)
        if chosen or not package.sandbox.new or not (loading.absent or foreign):
            return
        for major in sorted((m for m in majors if not runner.cuda or m <= numbers(runner.cuda)[0]), reverse=True):
            extras = (*package.extras, wrapping.extra(major))
            with contextlib.suppress(MachineError):
                package.sandbox.install([self.requirement(extras)])
                yield replace(package, installation=package.sandbox.look(), extras=extras)
                return


def subjects(argument: str, blank: Subject, platform: str, python_version: str) -> list[Subject]:
    """A requirement is tested as installed if the given Python has it. Without one, only if no index has it."""
    store = blank.store
    python = blank.python
    if python and (found := _installed(argument, blank, [python])):
        return [replace(blank, installed=found, python="", base="")]
    try:
        return [replace(blank, wheel=wheel) for wheel in locate([argument], store, platform, python_version)]
    except CuwheelError:
        if python or not (found := _installed(argument, blank, users_pythons())):
            raise
        log.warning("no index has %s, so the copy that %s has is tested", argument, found.sandbox.python)
        return [replace(blank, installed=found, python="", base="")]


def _installed(argument: str, blank: Subject, pythons: list[str]) -> Package | None:
    try:
        requirement = Requirement(argument)
    except InvalidRequirement:
        return None
    if argument.endswith(".whl") or (os.path.isdir(argument) and any(Path(argument).glob("*.whl"))):
        return None
    for sandbox in (Sandbox.given(python, blank.store) for python in pythons):
        installation = sandbox.look()
        name = installation.named(requirement.name)
        if name and requirement.specifier.contains(installation.releases[name].version, prereleases=True):
            return Package(
                sandbox, installation, name, (*sorted(requirement.extras), *blank.asked_extras), blank.options
            )
    return None
