"""Refuse a bad setting for the build before any slow work."""

import sys
import sysconfig
from pathlib import Path

from cuwheel.build import pyproject
from cuwheel.build.finish import glibc_of
from cuwheel.build.identity import Identity
from cuwheel.build.templates import Placeholders
from cuwheel.catalog.versions import parse_torch
from cuwheel.config import Settings
from cuwheel.errors import InputError, MachineError
from cuwheel.remote import constraints

# Every placeholder has a value here, so only a misspelt one is refused.
_ANY_BUILD = Placeholders(project="project", python="3.12", cuda="13.0", torch="2.9", arch=("90",))


def validate(settings: Settings) -> None:
    if sys.platform != "linux" and sysconfig.get_platform() != "win-amd64":
        raise MachineError("wheels can be built on Linux, and on Windows with an x64 Python, only")
    glibc_of(settings)
    for path in settings.build_constraint:
        constraints.read(Path(path))
    if odd := next((one for one in settings.config_setting if "=" not in one), None):
        raise InputError(f"--config-setting {odd}: write it as KEY=VALUE")
    if settings.torch:
        parse_torch(settings.torch)
    pyproject.requirements(settings.build_requires, "--build-requires")
    if settings.build_requires and settings.no_build_isolation:
        raise InputError("--no-build-isolation installs nothing, so it does not go with --build-requires")
    identity_of(settings, _ANY_BUILD)


def identity_of(settings: Settings, placeholders: Placeholders) -> Identity:
    """Return a wheel's label and suffix. Any template of the settings that cannot be filled in is refused."""
    for entry in settings.build_environment:
        name, _, value = entry.partition("=")
        placeholders.fill(value, f"--build-environment {name}")
    placeholders.fill_command(settings.before_build, "--before-build")
    label = placeholders.fill(settings.label, "--label")
    name_suffix = placeholders.fill(settings.name_suffix, "--name-suffix")
    return Identity.of(label, name_suffix)
