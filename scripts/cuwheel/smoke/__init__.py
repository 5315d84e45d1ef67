"""`cuwheel smoke`: install a wheel in a new environment, import it and, with a GPU, test it."""

import logging
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from cuwheel import process
from cuwheel.check import summary
from cuwheel.config import Settings
from cuwheel.deps.locate import Located, locate
from cuwheel.deps.store import Store
from cuwheel.errors import InputError, MachineError
from cuwheel.results import ERROR, SKIPPED, Finding, Result, Step, WheelResult, counted
from cuwheel.smoke.sandbox import Sandbox
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
_IMPORT_LIMIT, _TEST_LIMIT = 300, 3600  # seconds


@dataclass(frozen=True)
class Tests:
    """What to run on the GPU when the settings name no command."""

    command: tuple[str, ...]
    requires: tuple[str, ...]


def smoke(
    wheels: Iterable[str], settings: Settings, result: Result, tests: Tests | None = None, python: str = ""
) -> None:
    store = Store(settings)
    for wheel in locate(wheels, store):
        facts = store.facts(wheel.release)
        if not python and Target.chosen().rank(wheel.path.name) is None:
            raise InputError(f"{wheel.path.name} cannot be installed on this machine with this Python")
        tested = next((one for one in result.wheels if one.path == str(wheel.path)), None)
        if tested is None:
            result.wheels.append(tested := WheelResult(str(wheel.path), summary.binaries(facts)))
        with settings.cache.scratch() as folder:
            with result.step("smoke") as step:
                run = _Run(Sandbox(folder, store.uv, python or process.base_python()), settings, result, tested)
                imported = run.install_and_import(wheel, facts, step)
            with result.step("gpu-test") as step:
                if imported:
                    run.test(tests, step)
                else:
                    step.status, step.reason = SKIPPED, "the wheel does not load"


@dataclass
class _Run:
    sandbox: Sandbox
    settings: Settings
    result: Result
    wheel: WheelResult

    def install_and_import(self, wheel: Located, facts: WheelFacts, step: Step) -> bool:
        log.info("installing %s", wheel.path.name)
        extras = ",".join((*wheel.extras, *self.settings.extra))
        self.sandbox.install([f"{facts.listing.name}[{extras}] @ {wheel.path.absolute().as_uri()}"])
        modules = [root for root in facts.script.roots if _is_importable(root, facts)]
        wrappers = sorted({str(self.sandbox.site / wrapped.wrapper) for wrapped in facts.wrapped})
        outcome, report = self.sandbox.probe({"modules": modules, "wrappers": wrappers}, _IMPORT_LIMIT)
        spans = [int(major) for wrapped in facts.wrapped if wrapped.optional for major in wrapped.majors]
        if report.get("absent") and spans and not extras:
            self.sandbox.install([f"{facts.listing.name}[cu{max(spans)}] @ {wheel.path.absolute().as_uri()}"])
            outcome, report = self.sandbox.probe({"modules": modules, "wrappers": wrappers}, _IMPORT_LIMIT)
        self._note_mapped(report.get("mapped", ()))
        if outcome.code or "absent" not in report:
            cause = report.get("error") or f"Python {outcome.ending}\n{outcome.tail()}"
            self._fail(
                step, "import-failed", f"In a new environment, importing {report.get('module', 'it')} fails: {cause}"
            )
        elif report["absent"]:
            self._fail(
                step,
                "import-failed",
                f"{counted(report['absent'], 'wrapped function')} cannot be bound.\n{outcome.tail()}",
            )
        else:
            mapped = ", ".join(library.name for library in self.wheel.libraries or ()) or "no CUDA library"
            step.reason = f"imported {', '.join(modules) or 'nothing, as it has no module'}; mapped {mapped}"
        return report.get("absent") == 0 and not outcome.code

    def test(self, tests: Tests | None, step: Step) -> None:
        outcome, report = self.sandbox.probe({}, _IMPORT_LIMIT)
        if "gpu" not in report:
            problem = report.get("problem") or f"the search for a GPU {outcome.ending}"
            if self.settings.require_gpu:
                raise MachineError(f"a GPU is required, and {problem}")
            step.status, step.reason = SKIPPED, f"no GPU: {problem}"
            return
        command = self.settings.test_command or (tests.command if tests else None)
        if command is None:
            step.status, step.reason = SKIPPED, f"there are no tests to run on the {report['gpu']}; give --test-command"
            return
        if requires := [*self.settings.test_requires, *(tests.requires if tests else ())]:
            self.sandbox.install(requires)
        log.info("testing on the %s", report["gpu"])
        outcome, mapped = self.sandbox.test(command, Path.cwd() if self.settings.test_command else None, _TEST_LIMIT)
        self._note_mapped(mapped)
        step.reason = f"on the {report['gpu']}: {outcome.tail(1).strip('= ') or 'the command succeeded'}"
        if outcome.code:
            self._fail(
                step, "test-failed", f"On the {report['gpu']}, the test command {outcome.ending}.\n{outcome.tail(40)}"
            )

    def _note_mapped(self, paths: Iterable[str]) -> None:
        self.wheel.libraries = self.sandbox.cuda_libraries(
            [*(library.path for library in self.wheel.libraries or ()), *paths]
        )

    def _fail(self, step: Step, rule: str, message: str) -> None:
        fix = "see the output above" if rule == "test-failed" else "cuwheel check may name the cause"
        self.wheel.findings.insert(0, Finding(rule, ERROR, None, None, message.strip(), fix))
        self.result.fail(step, message.partition("\n")[0])


def _is_importable(module: str, facts: WheelFacts) -> bool:
    """A library may be named like an extension module without being one."""
    member = facts.script.extensions.get(module)
    return member is None or (
        member in facts.binaries and facts.binaries[member].defines(f"PyInit_{module.rpartition('.')[2]}")
    )
