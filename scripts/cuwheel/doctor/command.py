"""`cuwheel doctor`: why a package does not load in this environment, and what cures it."""

import os
import sys
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis import as_installed, summary
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.findings import add_findings, validate_ignores
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import device
from cuwheel.binary import elf, pe
from cuwheel.catalog import libraries
from cuwheel.config import Settings
from cuwheel.deps.installation import Installation
from cuwheel.deps.store import WheelStore
from cuwheel.doctor import privacy
from cuwheel.doctor.cures import Cures
from cuwheel.errors import InputError, MachineError
from cuwheel.host import runner as runners
from cuwheel.host.loading import ImportOptions, Package
from cuwheel.host.sandbox import Sandbox, users_pythons
from cuwheel.results import Finding, Result, Runner, Severity, Status, System, WheelResult, tally
from cuwheel.util.text import suggestion

# Only these are ever shown.
_VARIABLES = (
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDA_VISIBLE_DEVICES",
    "CONDA_PREFIX",
    "CUWHEEL_USE",
)


def doctor(name: str, python: str, settings: Settings, result: Result | None = None) -> Result:
    """Without a name, every package that uses CUDA. The result is fit to publish, also if this raises."""
    result = result or Result()
    if sys.platform not in ("linux", "win32"):
        raise MachineError("doctor runs on Linux and Windows only")
    validate_ignores(settings.ignore)
    try:
        sandbox, installation, names = _find(
            name, [python] if python else users_pythons(), WheelStore(settings.index_options)
        )
        result.system = System(
            f"{installation.python} ({sandbox.python})",
            sandbox.system,
            {key: os.environ[key] for key in _VARIABLES if key in os.environ},
            {
                key: str(one.version)
                for key, one in sorted(installation.releases.items())
                if key in names or _is_nvidias(key)
            },
        )
        with result.step("runner") as step:
            result.runner = runner = runners.inspect(settings.cache)
            step.reason = str(runner)
            if runner.sick:
                result.fail(step, step.reason, MachineError.exit_code)
            elif not runner.gpus:
                step.status = Status.SKIPPED
        with result.step("doctor") as step:
            result.wheels = [
                _examine(
                    Package(sandbox, installation, one, settings.extra, settings.select(ImportOptions)),
                    runner,
                    settings.select(CheckOptions),
                )
                for one in names
            ]
            ill = [wheel for wheel in result.wheels if wheel.fails(Severity.ERROR)]
            step.reason = f"all is well: {', '.join(names)} can be loaded" + "; nothing was tried on a GPU" * (
                not runner.gpus
            )
            if ill:
                result.fail(step, tally(result.wheels))
            elif not names:
                step.status, step.reason = Status.SKIPPED, "no installed package uses CUDA"
            elif result.steps[0].status == Status.FAILED:
                step.reason = f"{', '.join(names)} can be loaded, and the driver is at fault"
    except (InputError, MachineError) as error:
        raise type(error)(privacy.scrubber()(str(error))) from None
    finally:
        privacy.scrub(result)
    return result


def _find(name: str, pythons: list[str], store: WheelStore) -> tuple[Sandbox, Installation, list[str]]:
    """The first of these Pythons that has the package."""
    seen = []
    for sandbox in (Sandbox.given(python, store, as_it_is=True) for python in pythons):
        installation = sandbox.look()
        names = list(filter(None, [installation.named(name)]) if name else _cuda_users(installation))
        if names:
            return sandbox, installation, names
        seen.append((sandbox, installation))
    sandbox, installation = seen[-1]
    if name:
        close = suggestion(name, list(installation.releases))
        hint = close if close.endswith("?") else "give the Python that has it with --python"
        raise InputError(f"{name} is not installed for {sandbox.python}; {hint}")
    return sandbox, installation, []


def _is_nvidias(name: str) -> bool:
    return name.startswith(("nvidia-", "cuda-toolkit", "cuda-pathfinder")) or libraries.component_of(name) is not None


def _cuda_users(installation: Installation) -> Iterator[str]:
    """A glance at each library is enough to tell."""
    paths: dict[str, list[str]] = {}
    for path, owner in installation.owners.items():
        paths.setdefault(owner, []).append(path)
    for name in sorted(name for name in paths if not _is_nvidias(name)):
        for needs, has_device_code in map(pe.glance if installation.target.windows else elf.glance, paths[name]):
            if has_device_code or any(
                libraries.identify(n) or libraries.is_driver(n) or "cuwheel_" in n for n in needs
            ):
                yield name
                break


def _examine(package: Package, runner: Runner, options: CheckOptions) -> WheelResult:
    """The model explains, and a real import has the last word on whether anything is wrong."""
    installation, loading = package.installation, package.load()
    trial = as_installed.predict(
        installation, package.name, package.extras, os.environ, bool(runner.cuda or runner.gpus), package.options.hints
    )
    wheel = WheelResult(
        installation.releases[package.name].location, summary.binaries(package.facts), libraries=loading.mapped
    )
    findings = list(Cures(package, loading, trial, runner).findings())
    add_findings([*findings, *_device_findings(package, runner, options)], wheel, options.ignore)
    return wheel


def _device_findings(package: Package, runner: Runner, options: CheckOptions) -> Iterator[Finding]:
    archs, driver = tuple(gpu.arch for gpu in runner.gpus if gpu.arch), runners.driver_branch(runner)
    subject = WheelContext(package.facts, replace(options, arch=archs, driver=driver), package.installation.target)
    cures = (
        (
            device.driver_floor,
            f"upgrade the NVIDIA driver, or install a build of {package.name} for CUDA {runner.cuda} or older",
        ),
        (device.missing_arch, f"install a build of {package.name} that supports {', '.join(dict.fromkeys(archs))}"),
        (device.ptx_too_new, "upgrade the NVIDIA driver"),
    )
    for rule, fix in cures if archs and driver else ():
        yield from (replace(finding, fix=fix) for finding in list(rule(subject))[:1])
