"""Describe the build of one wheel, for one Python."""

from dataclasses import dataclass
from pathlib import Path

from cuwheel.build.architectures import Architectures
from cuwheel.build.options import BuildOptions
from cuwheel.build.validation import expand_label_and_suffix
from cuwheel.catalog.versions import major_minor
from cuwheel.config.overrides import BuildVersions
from cuwheel.config.templates import Placeholders
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError
from cuwheel.host.pythons import Python
from cuwheel.results import Toolkit


@dataclass(frozen=True)
class Job:
    """All that goes into one run of a project's build backend."""

    project: Path
    toolkit: Toolkit | None  # None for a build without CUDA
    torch: TorchBuild | None  # None if the project does not need it
    python: Python
    options: BuildOptions  # with the matching [[tool.cuwheel.overrides]] applied
    architectures: Architectures  # the GPUs to compile for
    placeholders: Placeholders  # the values of {cuda} and the like, for the options' templates


def build_versions_for(cuda: str, torch: TorchBuild | None, python: Python) -> BuildVersions:
    """Return the versions of a build with this toolkit's version, torch and interpreter."""
    return BuildVersions(major_minor(cuda), torch.minor if torch else "", python.version, python.free_threaded)


def plan_job(
    project: Path, toolkit: Toolkit | None, torch: TorchBuild | None, python: Python, options: BuildOptions
) -> Job:
    """Return the job for one Python, and refuse an option that does not fit it."""
    architectures = Architectures(())
    if toolkit:
        if options.force_arch and not options.arch:
            raise InputError("--force-arch needs --arch, to know which architectures to force")
        architectures = Architectures.of(options.arch, toolkit, options.force_arch)
    versions = build_versions_for(toolkit.version if toolkit else "", torch, python)
    placeholders = Placeholders(str(project), python.version, versions.cuda, versions.torch, arch=architectures.asked)
    # The label is the wheel's local version, such as cu128, and the suffix is added to the package's name.
    expand_label_and_suffix(options, placeholders)  # this raises if a template needs what the build does not have
    return Job(project, toolkit, torch, python, options, architectures, placeholders)
