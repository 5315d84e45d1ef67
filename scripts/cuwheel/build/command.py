"""The entry function of `cuwheel build`: build each Python's wheel, compare it with what was asked, and finish it.

To finish a wheel is to give it its label (a local version such as +cu128), its requirements, the libraries that it
needs and its platform tag. A `Result` is the command's report, and a `Step` is one stage in it. A job is the build for
one Python, and the `WheelStore` gives access to the package indexes and the cache.

A component is one part of the CUDA toolkit, such as cublas. The setting `fail_on` says which findings (faults
in a wheel) count as a failure: errors, warnings too, or none.
"""

import contextlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import overload

from cuwheel.build import build_log, compiler_cache, torch_choice
from cuwheel.build.backend import RawWheel, run_backend
from cuwheel.build.build_log import BuildLog, BuildTimeoutError
from cuwheel.build.compiler_cache import CompilerCache
from cuwheel.build.finish import finish_wheel
from cuwheel.build.job import Job, build_versions_for, plan_job
from cuwheel.build.options import BuildOptions, CompilerCacheOptions, FinishOptions
from cuwheel.build.validation import expand_label_and_suffix
from cuwheel.build.verify import verify_wheel
from cuwheel.catalog import components
from cuwheel.config import Settings, overrides
from cuwheel.deps.store import WheelStore
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.host import pythons
from cuwheel.host.pythons import Python
from cuwheel.results import Result, Step, Toolkit
from cuwheel.storage.files import remove_tree
from cuwheel.storage.locks import hold_lock
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target


@dataclass
class Built:
    """What later steps must know of the wheels that were built. Each list has an entry for each wheel."""

    architectures: tuple[str, ...] = ()  # the GPUs that the first wheel was asked to serve
    pythons: list[str] = field(default_factory=list)  # the path of the interpreter
    settings: list[Settings] = field(default_factory=list)  # with the matching [[tool.cuwheel.overrides]] applied


@overload
def build(
    project: Path,
    toolkit: Toolkit | None,
    folder: Path,
    settings: Settings,
    result: Result,
    torch: TorchBuild | None = None,
    check_architectures: bool = True,
    store: WheelStore | None = None,
) -> Built: ...


@overload
def build(
    project: Path,
    toolkit: Toolkit | None,
    folder: Path,
    settings: Settings,
    result: None = None,
    torch: TorchBuild | None = None,
    check_architectures: bool = True,
    store: WheelStore | None = None,
) -> Result: ...


def build(
    project: Path,
    toolkit: Toolkit | None,
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    torch: TorchBuild | None = None,
    check_architectures: bool = True,
    store: WheelStore | None = None,
) -> Built | Result:
    """Write a wheel for each Python into `folder`. A Python that an abi3 wheel already serves gets none of its own.

    Without a toolkit, the build is for the CPU. Without `torch`, a torch version is chosen if the project needs it.
    With `check_architectures`, each wheel is also checked for the GPU architectures that were asked for.
    Return a new result or, if `result` is given to be filled in, a `Built`.
    """
    if result is None:
        result = Result(toolkit=toolkit)
        build(project, toolkit, folder, settings, result, torch, check_architectures, store)
        return result
    project = Path(project).absolute()
    with result.step("build") as step, contextlib.ExitStack() as held:
        store = store or WheelStore(settings.package_source_options)
        if toolkit:
            held.enter_context(hold_lock(Path(f"{toolkit.root}.lock"), shared=True))  # so that pruning cannot delete it
        interpreters = pythons.find(settings.pythons, store.options, held)
        options = settings.select(BuildOptions)  # those of the settings that a build reads
        if torch is None and torch_choice.is_needed(project, options, interpreters):
            torch = torch_choice.choose(project, options, interpreters, toolkit.version if toolkit else "", store)

        # Every job is planned first, so that a setting which does not fit one is refused before any compiles.
        jobs = []
        for python in interpreters:
            versions = build_versions_for(toolkit.version if toolkit else "", torch, python)
            own_settings = overrides.apply_matching(settings, versions)
            job = plan_job(project, toolkit, torch, python, own_settings.select(BuildOptions))
            jobs.append((job, own_settings))

        components_flag = _components_flag(toolkit, settings)
        log = held.enter_context(build_log.open_log(settings.cache, project, components_flag, settings.build_timeout))
        object_cache = compiler_cache.set_up(settings.select(CompilerCacheOptions), store, held)
        held.enter_context(_reporting_on(object_cache, log, result))
        result.log = str(log.path)
        result.wheels = []
        built = Built(jobs[0][0].architectures.asked)
        for job, own_settings in jobs:
            if any(_is_installable(Path(wheel.path), job.python) for wheel in result.wheels):
                continue
            own_store = store.with_options(own_settings.package_source_options)
            finish_options = own_settings.select(FinishOptions)
            raw = run_backend(job, object_cache, own_store, log)  # the wheel as the backend wrote it
            if not _verify_and_finish(
                raw, job, Path(folder), finish_options, check_architectures, own_store, log, step, result
            ):
                break
            built.pythons.append(job.python.path)
            built.settings.append(replace(own_settings, arch=job.architectures.asked))
    return built


@contextlib.contextmanager
def _reporting_on(object_cache: CompilerCache, log: BuildLog, result: Result) -> Iterator[None]:
    """Add the compiler cache's step to the result however the builds end, and say what to do about a time limit."""
    try:
        yield
    except BuildTimeoutError as error:
        result.timed_out = True
        raise BuildTimeoutError(
            f"{error}\nfix: {object_cache.advise_on_timeout()}\nthe whole log: {log.path}"
        ) from None
    finally:
        cache_step, result.compiler_cache = object_cache.report()
        result.steps.append(cache_step)


def _verify_and_finish(
    raw: RawWheel,
    job: Job,
    folder: Path,
    finish_options: FinishOptions,
    check_architectures: bool,
    store: WheelStore,
    log: BuildLog,
    step: Step,
    result: Result,
) -> bool:
    """Add a built wheel to the result. Return whether it is what was asked for."""
    result.kept = [str(raw.path)]  # reported to the user if a later error would lose a long build
    verified = verify_wheel(raw.path, job, check_architectures, store.cache, log.native_cpu_flag)
    if verified.fails(job.options.fail_on):
        result.wheels.append(verified)
        result.fail(step, f"{raw.path.name} is not what was asked for; the build's log is {log.path}")
        return False

    build_folders = [store.cache.root, raw.scratch]
    if job.toolkit:
        build_folders.append(Path(job.toolkit.root))
    identity = expand_label_and_suffix(job.options, raw.placeholders)  # the wheel's label, and the suffix of its name
    wheel = finish_wheel(raw.path, folder, finish_options, store, build_folders, identity, job.torch)
    result.kept = None
    remove_tree(raw.path.parent)

    wheel.findings = verified.findings
    wheel.silenced = verified.silenced  # the findings (faults or risks) that the setting `ignore` matches
    # `wheel.torch` is the report's entry on the torch that it was built against, if any.
    if wheel.torch and sys.platform != "win32":  # MSVC has only one C++ ABI
        wheel.torch = replace(wheel.torch, cxx11_abi=raw.placeholders.cxx11_abi)
    result.wheels.append(wheel)
    names = ", ".join(Path(finished.path).name for finished in result.wheels)
    step.reason = f"{names}, with {raw.compiler}"
    return True


def _components_flag(toolkit: Toolkit | None, settings: Settings) -> list[str]:
    """Return the value of --components that gives this toolkit, for advice that adds one to it."""
    if toolkit is None or settings.components:
        return list(settings.components)
    return sorted(
        name
        for name in map(components.canonical_component, toolkit.components)
        if name not in components.compiler_components()
    )


def _is_installable(wheel: Path, python: Python) -> bool:
    """Return whether a wheel that was built for another Python serves this one too."""
    if python.free_threaded:  # it takes no abi3 wheel
        return parse_name(wheel.name).tags_and_variant[:2] == ("py3", "none")
    return Target.from_options(python=python.version).rank(wheel.name) is not None
