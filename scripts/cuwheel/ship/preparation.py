"""The steps of `ship` and `build` that come before compiling: get the source, choose torch, and install the toolkit.

A component is one part of the CUDA toolkit, such as cublas. A lock is a file that pins the toolkit's exact files. An
override is an entry of [[tool.cuwheel.overrides]], with settings for only some builds.

The `WheelStore` downloads and caches wheels, and `result.step` records one stage in the command's report.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel import toolkit
from cuwheel.build import generators, sdist, torch_choice
from cuwheel.build.job import build_versions_for
from cuwheel.build.options import BuildOptions
from cuwheel.build.workspace import scratch_without_special_characters
from cuwheel.catalog.components import INTEGRATION_COMPONENT
from cuwheel.catalog.versions import LATEST, parse_cuda
from cuwheel.config import DEFAULT_CUDA, Settings, overrides, project_metadata
from cuwheel.config.project_sources import optional_components, require_project, required_components
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.host import pythons
from cuwheel.host.pythons import Python
from cuwheel.results import Result, Toolkit
from cuwheel.ship.validation import validate_for_build, validate_ship_settings


@contextlib.contextmanager
def project_folder(argument: str, store: WheelStore, result: Result) -> Iterator[Path]:
    """Yield the folder of a PROJECT operand. An sdist is fetched and unpacked, for as long as the context lasts."""
    path = Path(os.path.expanduser(argument))
    if path.is_dir():
        yield path
        return
    # This is a temporary folder, in the cache unless the cache's path has unusual characters.
    with scratch_without_special_characters(store.cache) as scratch:
        with result.step("source") as step:
            archive = sdist.find_sdist(argument, store, scratch)
            folder = sdist.unpack_sdist(archive, scratch / "source")
            step.reason = archive.name
        yield folder


def prepare_torch_and_toolkit(
    project: Path, settings: Settings, result: Result, store: WheelStore
) -> tuple[TorchBuild | None, Toolkit | None]:
    """Return the torch to build against, if any, and the installed toolkit, unless the build is for the CPU."""
    require_project(project)
    validate_ship_settings(settings)
    project_metadata.build_system(project)  # this raises if the table is malformed
    settings = replace(settings, platform="")  # the toolkit must run on this machine
    options = settings.select(BuildOptions)
    # A Python that is not installed comes from conda-forge, by the store's index options. `held` locks it in the cache
    # while it may be run. After the block, only its version is read.
    with contextlib.ExitStack() as held:
        interpreters = pythons.find(settings.pythons, store.options, held)
        asked_cuda = _asked_cuda(settings, store)
        torch = None
        if torch_choice.is_needed(project, options, interpreters):
            with result.step("torch") as step:
                torch = torch_choice.choose(project, options, interpreters, asked_cuda, store)
                step.reason = str(torch)
    if settings.cpu_only:
        with result.step("toolkit") as step:
            step.skip("--cpu-only was given")
        return torch, None

    version = _choose_toolkit_version(settings, asked_cuda, torch)
    settings_by_python = _settings_of_each_build(project, settings, version, torch, interpreters, store)
    required = [name for own_settings in settings_by_python for name in _components_of_build(project, own_settings)]
    optional = []  # guessed from the sources' headers, and left out if the toolkit cannot be had with them
    if not all(own_settings.components for own_settings in settings_by_python):
        optional = optional_components(project)
    return torch, toolkit.install(version, required, settings, result, optional, store)


def _asked_cuda(settings: Settings, store: WheelStore) -> str:
    """Return the version of --cuda or of the lock. It is empty if the choice is left to torch, as with `latest`."""
    if settings.cpu_only:
        return ""
    if settings.lock:
        return toolkit.resolve_release(settings.cuda, settings, store)
    return parse_cuda(settings.cuda or LATEST)


def _choose_toolkit_version(settings: Settings, asked_cuda: str, torch: TorchBuild | None) -> str:
    """Return the version to install. torch's own CUDA is taken unless a lock or a minor version says otherwise."""
    if settings.lock:
        return settings.cuda
    if torch and torch.cuda and "." not in asked_cuda:
        return torch.cuda
    return settings.cuda or DEFAULT_CUDA


def _settings_of_each_build(
    project: Path,
    settings: Settings,
    toolkit_version: str,
    torch: TorchBuild | None,
    interpreters: Sequence[Python],
    store: WheelStore,
) -> list[Settings]:
    """Return the settings of each Python's build, with its overrides. Raise an error if any cannot work."""
    # The real version matters only if an override selects by it, and resolving it may need the network.
    cuda = DEFAULT_CUDA
    if any(axis == "cuda" for override in settings.overrides for axis, _ in override.select):
        cuda = toolkit.resolve_release(toolkit_version, settings, store)
    settings_by_python = []
    for python in interpreters:
        versions = build_versions_for(cuda, torch, python)
        own_settings = overrides.apply_matching(settings, versions)
        validate_for_build(own_settings, project, versions, toolkit_version, torch)
        settings_by_python.append(own_settings)
    return settings_by_python


def _components_of_build(project: Path, settings: Settings) -> list[str]:
    """Return the components that were asked for, or else that the sources name, and what CMake's generator needs."""
    components = list(settings.components) or required_components(project)
    if sys.platform == "win32":
        generator = generators.requested_generator(project, settings.config_setting, os.environ)
        if generators.studio_major(generator):  # it is Visual Studio's, which needs NVIDIA's files for MSBuild
            components.append(INTEGRATION_COMPONENT)
    return components
