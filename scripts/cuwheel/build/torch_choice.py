"""Decide whether a project is built against torch, and against which."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from cuwheel.build import pyproject
from cuwheel.catalog import torch
from cuwheel.catalog.versions import LATEST, numbers
from cuwheel.config import Settings
from cuwheel.deps import torch_builds
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild, TorchFinder
from cuwheel.errors import InputError, MachineError
from cuwheel.host.pythons import Python
from cuwheel.remote import constraints
from cuwheel.util import process
from cuwheel.wheel.target import Target

_MARK = "cuwheel:"
_PROBE = f"""
import importlib.metadata, json, os, torch
libraries = os.listdir(os.path.join(os.path.dirname(torch.__file__), "lib"))
facts = [importlib.metadata.version("torch"), torch.version.cuda, torch.compiled_with_cxx11_abi(), libraries]
print({_MARK!r} + json.dumps(facts))
"""


@dataclass(frozen=True)
class InstalledTorch:
    build: TorchBuild
    cxx11_abi: bool


def is_needed(project: Path, settings: Settings, pythons: Sequence[Python]) -> bool:
    """Return whether torch is asked for, is a requirement of the build, or is imported by setup.py undeclared."""
    if settings.torch:
        return True
    if torch.PACKAGE in pyproject.table(project, "tool", "uv", "sources"):  # uv chooses, and only it knows how
        return False
    declared = _on_torch(_build_requirements(project, settings), pythons)
    if any(requirement.url for requirement in declared):
        return False
    return bool(declared) or pyproject.setup_imports_torch(project)


def choose(project: Path, settings: Settings, pythons: Sequence[Python], cuda: str) -> TorchBuild:
    """Return the torch to build against. `cuda` is the version that was asked for, if any.

    --torch wins over the project's own requirements, and must have a build for exactly that CUDA release. Without it,
    the newest torch that they allow is taken, and only its CUDA major must match.
    """
    if settings.no_build_isolation:
        return _already_installed(settings, pythons, cuda)
    store = WheelStore(settings.index_options)
    lines = [line for path in settings.build_constraint for line in constraints.read(Path(path))]
    limits = constraints.requirements([*lines, *store.uv.constraints])
    limits += pyproject.requirements(settings.build_requires, "--build-requires")
    if not settings.torch:
        limits += [*pyproject.build_system(project).requires, *pyproject.dependencies(project)]
    allowed = torch_builds.specifier(settings.torch or LATEST)
    for requirement in _on_torch(limits, pythons):
        allowed &= requirement.specifier
    finder = TorchFinder(store, settings.torch_index_url, [python.version for python in pythons])
    if settings.cpu_only:
        return finder.for_cpu(allowed)
    if cuda and not settings.torch:
        return finder.for_cuda_major(allowed, cuda)
    return finder.for_cuda(allowed, cuda)


def ask(python: str, env: Mapping[str, str], folder: Path) -> InstalledTorch:
    """Import torch in a Python, and return what it says of itself."""
    outcome = process.run([python, "-c", _PROBE], env=env, cwd=folder, timeout=600, logged=False)
    answer = next((line for line in outcome.output.splitlines() if line.startswith(_MARK)), None)
    if answer is None:
        raise MachineError(f"torch cannot be imported with {python}:\n{outcome.tail(8)}")
    version, cuda, cxx11_abi, libraries = json.loads(answer.removeprefix(_MARK))
    return InstalledTorch(TorchBuild(version, cuda or "", libraries=frozenset(libraries)), bool(cxx11_abi))


def _already_installed(settings: Settings, pythons: Sequence[Python], cuda: str) -> TorchBuild:
    """Return the torch that the Pythons have, for a build without isolation."""
    with settings.cache.scratch() as folder:
        builds = [ask(python.path, os.environ, folder).build for python in pythons]
    build = builds[0]
    has = f"--no-build-isolation takes the torch that {pythons[0].path} has, which is {build.version}"
    if any(other.version != build.version for other in builds):
        raise InputError(f"{has}; the other Pythons must have the same")
    release = Version(build.version).base_version
    if release not in torch_builds.specifier(settings.torch or LATEST):
        raise InputError(f"{has}, and --torch is {settings.torch}")
    if not build.cuda and not settings.cpu_only and (cuda or settings.torch):
        raise InputError(f"{has}, a build without CUDA; install one with CUDA, or give --cpu-only")
    if cuda and numbers(cuda)[0] != numbers(build.cuda)[0]:
        raise InputError(f"{has}, for CUDA {build.cuda}, and --cuda is {cuda}")
    if Version(build.version).local == torch.label_of_cuda(build.cuda):
        return replace(build, index=torch_builds.address(settings.torch_index_url, build.cuda))
    return build


def _build_requirements(project: Path, settings: Settings) -> list[Requirement]:
    more = pyproject.requirements(settings.build_requires, "--build-requires")
    return [*pyproject.build_system(project).requires, *more]


def _on_torch(requirements: Iterable[Requirement], pythons: Sequence[Python]) -> list[Requirement]:
    """Return the requirements on torch whose markers hold for one of the Pythons."""
    on_torch = list(filter(pyproject.is_torch, requirements))
    return [one for python in pythons for one in Target.chosen(python=python.version).active(on_torch)]
