"""Decide whether a project is built against torch, and choose the torch version and its CUDA variant.

A `TorchBuild` is one version of torch, with its CUDA release and the index that has it. The `WheelStore` gives access
to the package indexes and the cache. A CUDA major is the first number of a CUDA version, such as 12.
"""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.version import Version

from cuwheel.build.options import BuildOptions
from cuwheel.catalog import torch
from cuwheel.catalog.versions import LATEST, version_tuple
from cuwheel.config import project_metadata
from cuwheel.deps import torch_builds
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild, TorchFinder
from cuwheel.errors import InputError, MachineError
from cuwheel.host.pythons import Python
from cuwheel.remote import constraints
from cuwheel.storage.cache import Cache
from cuwheel.util import process
from cuwheel.wheel.target import Target

_MARK = "cuwheel:"  # starts the probe's line, among whatever importing torch prints
_PROBE_SCRIPT = f"""
import importlib.metadata, json, os, torch
libraries = os.listdir(os.path.join(os.path.dirname(torch.__file__), "lib"))
facts = [importlib.metadata.version("torch"), torch.version.cuda, torch.compiled_with_cxx11_abi(), libraries]
print({_MARK!r} + json.dumps(facts))
"""


@dataclass(frozen=True)
class InstalledTorch:
    """What an installed torch says of itself."""

    build: TorchBuild
    cxx11_abi: bool  # it was compiled with libstdc++'s C++11 ABI, as its extensions must be


def is_needed(project: Path, options: BuildOptions, pythons: Sequence[Python]) -> bool:
    """Return whether cuwheel is to choose a torch for the build.

    It is if --torch is given. Otherwise the build must require torch, or setup.py import it, and the project must not
    name its own torch, by a URL or in [tool.uv.sources].
    """
    if options.torch:
        return True
    if torch.PACKAGE in project_metadata.read_table(project, "tool", "uv", "sources"):
        return False
    declared = _requirements_on_torch(_build_requirements(project, options), pythons)
    if any(requirement.url for requirement in declared):
        return False
    return bool(declared) or project_metadata.setup_imports_torch(project)


def choose(project: Path, options: BuildOptions, pythons: Sequence[Python], cuda: str, store: WheelStore) -> TorchBuild:
    """Return the torch to build against. `cuda` is the version that was asked for, if any.

    --torch wins over the project's own requirements, and must have a build for exactly that CUDA release. Without it,
    the newest torch that the requirements allow is taken, and only its CUDA major must match.
    With --no-build-isolation there is no choice: it is the torch that the Pythons have.
    """
    if options.no_build_isolation:
        return _already_installed(options, pythons, cuda, store.cache)
    lines = [line for path in options.build_constraint for line in constraints.read(Path(path))]
    limits = constraints.requirements([*lines, *store.uv.constraints])
    limits += project_metadata.parse_requirements(options.build_requires, "--build-requires")
    if not options.torch:
        limits += [*project_metadata.build_system(project).requires, *project_metadata.dependencies(project)]
    allowed = torch_builds.parse_specifier(options.torch or LATEST)
    for requirement in _requirements_on_torch(limits, pythons):
        allowed &= requirement.specifier
    finder = TorchFinder(store, options.torch_index_url, [python.version for python in pythons])
    if options.cpu_only:
        return finder.for_cpu(allowed)
    if cuda and not options.torch:
        return finder.for_cuda_major(allowed, cuda)
    return finder.for_cuda(allowed, cuda)


def inspect_installed(python: str, env: Mapping[str, str], folder: Path) -> InstalledTorch:
    """Import torch in a Python, and return what it says of itself.

    Raise MachineError, which blames the environment and not the project, if torch cannot be imported.
    """
    outcome = process.run([python, "-c", _PROBE_SCRIPT], env=env, cwd=folder, timeout=600, logged=False)
    answer = next((line for line in outcome.output.splitlines() if line.startswith(_MARK)), None)
    if answer is None:
        raise MachineError(f"torch cannot be imported with {python}:\n{outcome.tail(8)}")
    version, cuda, cxx11_abi, libraries = json.loads(answer.removeprefix(_MARK))
    return InstalledTorch(TorchBuild(version, cuda or "", libraries=frozenset(libraries)), bool(cxx11_abi))


def _already_installed(options: BuildOptions, pythons: Sequence[Python], cuda: str, cache: Cache) -> TorchBuild:
    """Return the torch that the Pythons have, for a build without isolation."""
    with cache.scratch() as folder:
        builds = [inspect_installed(python.path, os.environ, folder).build for python in pythons]
    build = builds[0]
    complaint = f"--no-build-isolation takes the torch that {pythons[0].path} has, which is {build.version}"
    if any(other.version != build.version for other in builds):
        raise InputError(f"{complaint}; the other Pythons must have the same")
    release = Version(build.version).base_version
    if release not in torch_builds.parse_specifier(options.torch or LATEST):
        raise InputError(f"{complaint}, and --torch is {options.torch}")
    if not build.cuda and not options.cpu_only and (cuda or options.torch):
        raise InputError(f"{complaint}, a build without CUDA; install one with CUDA, or give --cpu-only")
    if cuda and version_tuple(cuda)[0] != version_tuple(build.cuda)[0]:
        raise InputError(f"{complaint}, for CUDA {build.cuda}, and --cuda is {cuda}")
    if Version(build.version).local == torch.label_of_cuda(build.cuda):  # such as +cu126, so from PyTorch's index
        return replace(build, index=torch_builds.index_url_for(options.torch_index_url, build.cuda))
    return build


def _build_requirements(project: Path, options: BuildOptions) -> list[Requirement]:
    from_flag = project_metadata.parse_requirements(options.build_requires, "--build-requires")
    return [*project_metadata.build_system(project).requires, *from_flag]


def _requirements_on_torch(requirements: Iterable[Requirement], pythons: Sequence[Python]) -> list[Requirement]:
    """Return the requirements on torch whose markers hold for one of the Pythons."""
    on_torch = list(filter(project_metadata.is_torch, requirements))
    active = []
    for python in pythons:
        active += Target.from_options(python=python.version).active_requirements(on_torch)
    return active
