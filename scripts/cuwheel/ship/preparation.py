"""What comes before a build: refusing bad settings, choosing torch, and installing the toolkit."""

import contextlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel import build, patch, toolkit
from cuwheel.analysis.findings import validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.build import overrides, pyproject, torch_choice, validation
from cuwheel.build import project as projects
from cuwheel.build.overrides import Combination
from cuwheel.build.templates import Placeholders
from cuwheel.catalog import wrapping
from cuwheel.catalog.versions import minor_of, numbers, parse_cuda
from cuwheel.config import DEFAULT_CUDA, Settings
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError
from cuwheel.host import pythons
from cuwheel.host.pythons import Python
from cuwheel.remote.uv import Uv
from cuwheel.results import Result, Status, Toolkit
from cuwheel.wrap import request_of


def validate(settings: Settings) -> None:
    """Refuse a bad setting of any step before any slow work, also in an override that this run would not reach."""
    overrides.validate(settings)
    for one in (settings, *(overrides.with_override(settings, override) for override in settings.overrides)):
        one.select(CheckOptions).validate()
        validate_ignores(one.ignore)
        build.validate(one)
        Uv(one.index_options)  # this reads the constraints
        request_of(one)
        pyproject.requirements(one.test_requires, "--test-requires")
    patch.validate(settings)
    if settings.cuda:
        parse_cuda(settings.cuda)
    output = Path(settings.output).absolute()
    existing = next(folder for folder in (output, *output.parents) if folder.exists())
    if not existing.is_dir():
        raise InputError(f"the output folder {settings.output} is a file" + ", or is in one" * (existing != output))
    if not os.access(existing, os.W_OK):
        raise InputError(f"the output folder {settings.output} cannot be written to")


def torch_and_toolkit(project: Path, settings: Settings, result: Result) -> tuple[TorchBuild | None, Toolkit | None]:
    """Return the torch to build against, if any, and the toolkit, unless the build is for the CPU."""
    projects.require(project)
    validate(settings)
    pyproject.build_system(project)
    with contextlib.ExitStack() as held:
        interpreters = pythons.find(settings.pythons, settings.index_options, held)
        cuda = _asked_cuda(settings)
        torch = None
        if torch_choice.is_needed(project, settings, interpreters):
            with result.step("torch") as step:
                torch = torch_choice.choose(project, settings, interpreters, cuda)
                step.reason = str(torch)
    if settings.cpu_only:
        with result.step("toolkit") as step:
            step.status, step.reason = Status.SKIPPED, "--cpu-only was given"
        return torch, None
    version = _toolkit_version(settings, cuda, torch)
    per_python = list(_settings_of_each(project, settings, version, torch, interpreters))
    required = [name for one in per_python for name in one.components or projects.components(project)]
    required += [name for one in per_python for name in build.components(project, one)]
    optional = [] if all(one.components for one in per_python) else projects.optional_components(project)
    return torch, toolkit.install(version, required, replace(settings, platform=""), result, optional)


def _asked_cuda(settings: Settings) -> str:
    """Return the version of --cuda or of the lock. `latest` leaves the choice to torch, and so is empty."""
    if settings.cpu_only:
        return ""
    if settings.lock:
        return toolkit.release_of(settings.cuda, replace(settings, platform=""))
    return parse_cuda(settings.cuda or "latest")


def _toolkit_version(settings: Settings, cuda: str, torch: TorchBuild | None) -> str:
    if settings.lock:
        return settings.cuda
    if torch and torch.cuda and "." not in cuda:
        return torch.cuda
    return settings.cuda or DEFAULT_CUDA


def _settings_of_each(
    project: Path, settings: Settings, version: str, torch: TorchBuild | None, interpreters: Sequence[Python]
) -> Iterator[Settings]:
    """Yield the settings of each Python's build, and refuse those that need what the build will not have."""
    cuda = DEFAULT_CUDA  # any will do, unless an override asks which
    if any(axis == "cuda" for override in settings.overrides for axis, _ in override.select):
        cuda = minor_of(toolkit.release_of(version, replace(settings, platform="")))
    torch_minor = torch.minor if torch else ""
    for python in interpreters:
        own = overrides.applied(settings, Combination(cuda, torch_minor, python.version, python.free_threaded))
        architectures = ("90",) if own.arch else ()
        validation.identity_of(own, Placeholders(str(project), python.version, cuda, torch_minor, arch=architectures))
        patch.validate(own)
        _validate_majors(own, version, torch)
        yield own


def _validate_majors(settings: Settings, version: str, torch: TorchBuild | None) -> None:
    """Refuse the majors that wrap would refuse for any wheel that the toolkit of this version builds."""
    request = request_of(settings)
    if not request.majors:
        return
    if request.default.isdecimal() and int(request.default) not in request.majors:
        raise InputError(f"--default-major is {request.default}, which is not among --majors")
    if torch and torch.cuda and numbers(torch.cuda)[0] not in request.majors:
        raise InputError(f"torch {torch.version} is for CUDA {torch.cuda}, and --majors leaves that out")
    own = numbers(parse_cuda(version or "latest"))[:1]
    for major in request.majors:
        if own and major not in (*wrapping.majors(), *own):
            raise InputError(f"--majors: cuwheel does not know CUDA {major}")
