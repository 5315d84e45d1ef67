"""Build a project's wheel for each Python, compare it with what was asked, and finish it."""

import contextlib
import os
import sys
from dataclasses import dataclass, field, replace
from pathlib import Path

from cuwheel.analysis import summary
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules.device import missing_arch
from cuwheel.build import build_log, generators, overrides, toolchain, torch_choice, validation, verify
from cuwheel.build import project as projects
from cuwheel.build.architectures import Architectures
from cuwheel.build.backend import Backend
from cuwheel.build.build_log import BuildLog
from cuwheel.build.finish import finish
from cuwheel.build.overrides import Combination
from cuwheel.build.templates import Placeholders
from cuwheel.build.workspace import plain_scratch
from cuwheel.catalog.components import INTEGRATION_COMPONENT, canonical, compiler
from cuwheel.catalog.versions import minor_of
from cuwheel.config import Settings
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError
from cuwheel.host import pythons
from cuwheel.host.pythons import Python
from cuwheel.results import Finding, Result, Step, Toolkit, WheelResult
from cuwheel.storage.files import locked, remove_tree
from cuwheel.wheel import facts as wheel_facts
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.name import parse_name
from cuwheel.wheel.target import Target


@dataclass
class Built:
    architectures: tuple[str, ...] = ()  # of the first wheel
    pythons: list[str] = field(default_factory=list)  # the one that each wheel was built for
    settings: list[Settings] = field(default_factory=list)  # each wheel's, after the overrides


@dataclass(frozen=True)
class _Job:
    """The build for one Python."""

    python: Python
    settings: Settings
    architectures: Architectures
    placeholders: Placeholders


def components(project: Path, settings: Settings) -> list[str]:
    """What the way of building needs of the toolkit, apart from what the sources do."""
    in_studio = sys.platform == "win32" and generators.studio_major(generators.asked_for(project, settings, os.environ))
    return [INTEGRATION_COMPONENT] if in_studio else []


def build(
    project: Path,
    toolkit: Toolkit | None,
    folder: Path,
    settings: Settings,
    result: Result,
    torch: TorchBuild | None = None,
    check_architectures: bool = True,
) -> Built:
    """Write a wheel for each Python into `folder`. A Python that an abi3 wheel already serves gets none of its own.

    Without a toolkit, the build is for the CPU. Without `torch`, one is chosen if the project needs it.
    """
    project = project.absolute()
    with result.step("build") as step, contextlib.ExitStack() as held:
        if toolkit:
            root = Path(toolkit.root)
            held.enter_context(locked(root.with_name(f"{root.name}.lock"), shared=True))  # against `toolkit prune`
        interpreters = pythons.find(settings.pythons, settings.index_options, held)
        if torch is None and torch_choice.is_needed(project, settings, interpreters):
            torch = torch_choice.choose(project, settings, interpreters, toolkit.version if toolkit else "")
        jobs = [_plan(project, toolkit, torch, python, settings) for python in interpreters]
        output = held.enter_context(build_log.opened(settings.cache, project, _libraries_of(toolkit, settings)))
        result.log = str(output.path)
        result.wheels = []
        built = Built(jobs[0].architectures.asked)
        for job in jobs:
            if any(_serves(Path(wheel.path), job.python) for wheel in result.wheels):
                continue
            builder = _Builder(project, toolkit, torch, job, output, check_architectures)
            if not builder.run(folder, step, result):
                break
            built.pythons.append(job.python.path)
            built.settings.append(replace(job.settings, arch=job.architectures.asked))
    return built


def _plan(project: Path, toolkit: Toolkit | None, torch: TorchBuild | None, python: Python, settings: Settings) -> _Job:
    """Return the job for one Python. A setting that does not fit it is refused here, before any job compiles."""
    cuda = minor_of(toolkit.version) if toolkit else ""
    torch_minor = torch.minor if torch else ""
    settings = overrides.applied(settings, Combination(cuda, torch_minor, python.version, python.free_threaded))
    architectures = Architectures(())
    if toolkit:
        if settings.force_arch and not settings.arch:
            raise InputError("--force-arch needs --arch, to know which architectures to force")
        architectures = Architectures.of(settings.arch, toolkit, settings.force_arch)
    placeholders = Placeholders(str(project), python.version, cuda, torch_minor, arch=architectures.asked)
    validation.identity_of(settings, placeholders)
    return _Job(python, settings, architectures, placeholders)


def _libraries_of(toolkit: Toolkit | None, settings: Settings) -> list[str]:
    """Return the value of --components that gives this toolkit."""
    if toolkit is None or settings.components:
        return list(settings.components)
    return sorted(name for name in map(canonical, toolkit.components) if name not in compiler())


def _serves(wheel: Path, python: Python) -> bool:
    """A free-threaded Python takes no abi3 wheel."""
    if python.free_threaded:
        return parse_name(wheel.name).kind[:2] == ("py3", "none")
    return Target.chosen(python=python.version).rank(wheel.name) is not None


@dataclass(frozen=True)
class _Builder:
    project: Path
    toolkit: Toolkit | None
    torch: TorchBuild | None
    job: _Job
    output: BuildLog
    check_architectures: bool

    def run(self, folder: Path, step: Step, result: Result) -> bool:
        """Add the job's wheel to the result, and return whether it is what was asked for.

        The backend writes beside the log, so its wheel is kept if anything goes wrong from then on.
        """
        job, settings = self.job, self.job.settings
        raw_folder = self.output.path.parent / f"python{job.python.version}{'t' * job.python.free_threaded}"
        with (
            plain_scratch(settings.cache) as scratch,
            toolchain.prepared(self.project, self.toolkit, job.architectures, settings, scratch) as compilers,
        ):
            backend = Backend(self.project, job.python, settings, self.torch, job.placeholders, self.output, scratch)
            raw = backend.build_wheel(compilers.env, raw_folder)
        result.kept = [str(raw)]
        judged = self._judged(raw)
        if judged.fails(settings.fail_on):
            result.wheels.append(judged)
            result.fail(step, f"{raw.name} is not what was asked for; the build's log is {self.output.path}")
            return False
        private = [settings.cache.root, scratch, *([Path(self.toolkit.root)] if self.toolkit else [])]
        identity = validation.identity_of(settings, backend.placeholders)
        wheel = finish(raw, folder, settings, private, identity, self.torch)
        result.kept = None
        remove_tree(raw_folder)
        wheel.findings, wheel.silenced = judged.findings, judged.silenced
        if wheel.torch and sys.platform != "win32":  # MSVC has only one
            wheel.torch = replace(wheel.torch, cxx11_abi=backend.placeholders.cxx11_abi)
        result.wheels.append(wheel)
        step.reason = f"{', '.join(Path(one.path).name for one in result.wheels)}, with {compilers.description}"
        return True

    def _judged(self, raw: Path) -> WheelResult:
        """Return the findings on the wheel as the backend made it, under its bare name."""
        settings = self.job.settings
        archive = Archive(raw)
        with settings.cache.scratch() as scratch:
            wheel = wheel_facts.read(archive, scratch)
        findings: list[Finding] = []
        if self.toolkit:
            cuda_was_asked = bool(settings.cuda or settings.arch or settings.torch)
            sources = projects.cuda_sources(self.project)
            findings += verify.cpu_fallback(archive, wheel, sources, cuda_was_asked)
            if settings.arch:
                findings += verify.no_device_code(archive, wheel, sources)
            findings += verify.wrong_cuda(wheel, self.toolkit.version)
        else:
            findings += verify.unwanted_cuda(wheel)
        if self.torch is None:
            findings += verify.unknown_torch(wheel)
        if self.check_architectures:
            asked = CheckOptions(arch=self.job.architectures.asked, driver=settings.driver)
            findings += missing_arch(WheelContext(wheel, asked, Target.chosen()))
        judged = WheelResult(raw.name, summary.binaries(wheel))
        add_findings(findings, judged, settings.ignore)
        return judged
