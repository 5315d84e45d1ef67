"""Find in the JSON reports of `cuwheel smoke` and `cuwheel ship` on which GPUs each wheel has passed.

A report counts only for the bytes whose hash it has. Its `runner` is the machine that ran it, and its "steps" are the
stages of the command. A "grid" says for each GPU and driver whether the wheel's kernels run, by its binaries.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis.job_reports import read_report
from cuwheel.errors import InputError
from cuwheel.index.needs import with_supported_gpus
from cuwheel.listed.manifest import GpuTest, ListedWheel
from cuwheel.results import GridRow, Result, Severity, Status, WheelResult


class GpuTestReports:
    """What some reports say of each wheel. `locations` are JSON files, or folders of them."""

    def __init__(self, locations: Iterable[str]) -> None:
        self._tests: dict[str, set[GpuTest]] = {}  # by the wheel's hash
        self._grids: dict[str, list[GridRow]] = {}
        for location in locations:
            for path in _list_files(Path(location).expanduser()):
                self._add(read_report(path))

    def has(self, wheel: ListedWheel) -> bool:
        """Return whether any report is about this wheel."""
        return wheel.sha256 in self._tests

    def add_to(self, wheel: ListedWheel) -> ListedWheel:
        """Return a wheel's record with its new tests. If its binaries were never read, a report gives its GPUs."""
        tests = {*wheel.tested_on, *self._tests.get(wheel.sha256, ())}
        needs = wheel.needs
        # `needs` is what the wheel needs of a machine, such as its CUDA, its driver and its GPUs.
        if not needs.from_binaries:
            needs = with_supported_gpus(needs, self._grids.get(wheel.sha256, ()))
        return replace(wheel, tested_on=tuple(sorted(tests)), needs=needs)

    def _add(self, report: Result) -> None:
        for wheel in report.wheels:
            if wheel.sha256:
                self._tests.setdefault(wheel.sha256, set()).update(_list_passed_tests(wheel, report))
            if wheel.sha256 and wheel.grid:
                self._grids[wheel.sha256] = wheel.grid


def _list_files(path: Path) -> list[Path]:
    if path.is_dir():
        return sorted(path.glob("*.json"))
    if not path.is_file():
        raise InputError(f"--reports: {path} is neither a JSON report nor a folder of them")
    return [path]


def _list_passed_tests(wheel: WheelResult, report: Result) -> Iterator[GpuTest]:
    """Yield the GPUs that loaded a wheel's kernels or ran its tests, if nothing in the report failed."""
    has_failed_step = any(step.status == Status.FAILED for step in report.steps)  # as with `--fail-on never`
    if report.runner is None or report.failed or has_failed_step or wheel.fails(Severity.ERROR):
        return
    gpus = report.runner.gpus
    # Each load counts the fatbins (containers of GPU code) of one binary that one GPU has loaded.
    used_names = {load.gpu for load in wheel.kernels or () if load.fatbins}
    test_steps = [step for step in report.steps if step.name == "gpu-test"]  # one for each wheel of the report
    if gpus and test_steps and all(step.status == Status.PASSED for step in test_steps):
        used_names.add(gpus[0].name)  # the project's tests run on the first
    for gpu in gpus:
        if gpu.name in used_names:
            yield GpuTest(gpu.name, gpu.arch, report.runner.driver or "")
