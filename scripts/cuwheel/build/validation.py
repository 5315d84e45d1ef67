"""Refuse a bad option of the build before any slow work."""

import sys
import sysconfig
from pathlib import Path

from cuwheel.build import manylinux
from cuwheel.build.identity import BuildIdentity
from cuwheel.build.options import BuildOptions
from cuwheel.catalog.versions import parse_torch
from cuwheel.config import project_metadata
from cuwheel.config.templates import Placeholders
from cuwheel.errors import InputError, MachineError
from cuwheel.remote import constraints

# Every placeholder has a value here, so only a misspelt one is refused.
_EXAMPLE_PLACEHOLDERS = Placeholders(project="project", python="3.12", cuda="13.0", torch="2.9", arch=("90",))


def validate_build_options(options: BuildOptions) -> None:
    """Raise an error for an option that no build could use.

    The error for an unsupported system is a MachineError, as the project is not at fault.
    """
    if sys.platform != "linux" and sysconfig.get_platform() != "win-amd64":
        raise MachineError("wheels can be built on Linux, and on Windows with an x64 Python, only")
    manylinux.parse_glibc(options.manylinux)  # this and the other parsers are called only so that they can raise
    for path in options.build_constraint:
        constraints.read(Path(path))
    for setting in options.config_setting:
        if "=" not in setting:
            raise InputError(f"--config-setting {setting}: write it as KEY=VALUE")
    if options.torch:
        parse_torch(options.torch)
    project_metadata.parse_requirements(options.build_requires, "--build-requires")
    if options.build_requires and options.no_build_isolation:
        raise InputError("--no-build-isolation installs nothing, so it does not go with --build-requires")
    expand_label_and_suffix(options, _EXAMPLE_PLACEHOLDERS)


def expand_label_and_suffix(options: BuildOptions, placeholders: Placeholders) -> BuildIdentity:
    """Return a wheel's label (local version) and name suffix, with placeholders such as {cuda} filled in.

    The templates of --build-environment and --before-build are filled in too, only to raise an error for a bad one.
    """
    for entry in options.build_environment:
        name, _, template = entry.partition("=")
        placeholders.fill(template, f"--build-environment {name}")
    # Unlike `fill`, this quotes each value for a shell, and leaves other braces alone.
    placeholders.fill_command(options.before_build, "--before-build")
    label = placeholders.fill(options.label, "--label")
    name_suffix = placeholders.fill(options.name_suffix, "--name-suffix")
    return BuildIdentity.of(label, name_suffix)
