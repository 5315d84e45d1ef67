"""Refuse a bad setting of any step of the pipeline, before the first step starts its slow work.

Most calls here are made only so that they can raise InputError. An override is an entry of [[tool.cuwheel.overrides]],
with settings for only some builds. `--majors` are the CUDA major versions, such as 12 and 13, that the step `wrap` must
make one wheel run with.

`settings.select(Options)` returns that dataclass, with each field taken from the setting of the same name.
"""

import os
from pathlib import Path

from cuwheel.analysis.findings import validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.promises import validate_promises
from cuwheel.build.options import BuildOptions
from cuwheel.build.validation import expand_label_and_suffix, validate_build_options
from cuwheel.catalog import wrapping
from cuwheel.catalog.versions import LATEST, parse_cuda, version_tuple
from cuwheel.config import Settings, overrides, project_metadata
from cuwheel.config.overrides import BuildVersions
from cuwheel.config.templates import Placeholders
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError
from cuwheel.patch import PatchOptions
from cuwheel.remote.uv import Uv
from cuwheel.slim import SlimOptions
from cuwheel.wrap import wrap_options


def validate_ship_settings(settings: Settings) -> None:
    """Refuse a setting that is wrong for any build, also in an override that this run would not reach."""
    overrides.validate_selectors(settings.overrides)
    with_each_override = [overrides.apply(settings, override) for override in settings.overrides]
    for candidate in (settings, *with_each_override):
        candidate.select(CheckOptions).validate()
        candidate.select(SlimOptions).validate()
        if candidate.slim:
            # The promises are the GPUs and the driver that the wheel must work with, from --arch and --driver.
            validate_promises(candidate.select(CheckOptions))
        validate_ignores(candidate.ignore)
        validate_build_options(candidate.select(BuildOptions))
        Uv(candidate.package_source_options)  # this reads the constraints files
        wrap_options(candidate)  # this parses the majors
        project_metadata.parse_requirements(candidate.test_requires, "--test-requires")
    settings.select(PatchOptions).validate()
    if settings.cuda:
        parse_cuda(settings.cuda)
    _require_writable(settings.output)


def validate_for_build(
    settings: Settings, project: Path, versions: BuildVersions, toolkit_version: str, torch: TorchBuild | None
) -> None:
    """Refuse one build's settings if they need what it will not have, such as {torch} in a build without torch."""
    architectures = ("90",) if settings.arch else ()  # any architecture gives {arch} a value
    placeholders = Placeholders(str(project), versions.python, versions.cuda, versions.torch, arch=architectures)
    # This fills in the templates of --label, --name-suffix, --build-environment and --before-build.
    expand_label_and_suffix(settings.select(BuildOptions), placeholders)
    settings.select(PatchOptions).validate()
    _validate_majors(settings, toolkit_version, torch)


def _require_writable(output: str) -> None:
    """Refuse an output folder that could not be made or written to."""
    folder = Path(output).absolute()
    nearest_existing = next(path for path in (folder, *folder.parents) if path.exists())
    if nearest_existing == folder and not folder.is_dir():
        raise InputError(f"the output folder {output} is a file")
    if not nearest_existing.is_dir():
        raise InputError(f"the output folder {output} is a file, or is in one")
    if not os.access(nearest_existing, os.W_OK):
        raise InputError(f"the output folder {output} cannot be written to")


def _validate_majors(settings: Settings, toolkit_version: str, torch: TorchBuild | None) -> None:
    """Refuse the majors that wrap would refuse for any wheel that this toolkit builds."""
    options = wrap_options(settings)
    if not options.majors:
        return
    if options.default_major.isdecimal() and int(options.default_major) not in options.majors:
        raise InputError(f"--default-major is {options.default_major}, which is not among --majors")
    if torch and torch.cuda and version_tuple(torch.cuda)[0] not in options.majors:
        raise InputError(f"torch {torch.version} is for CUDA {torch.cuda}, and --majors leaves that out")
    version = parse_cuda(toolkit_version or LATEST)
    if not version:  # the latest may be of any major
        return
    for major in options.majors:
        if major not in wrapping.known_majors() and major != version_tuple(version)[0]:
            raise InputError(f"--majors: cuwheel does not know CUDA {major}")
