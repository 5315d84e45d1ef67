"""Find out from JSON reports whether a wheel passed its tests. A report counts only for the bytes whose hash it has.

A folder with a plan.json holds the reports of a matrix, whose cells are its builds and tests. There a wheel has passed
if its build and every required test of that build have. Any other report is that of one `cuwheel ship` or
`cuwheel smoke`, and vouches for the wheels that it installed and imported.
"""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from cuwheel.analysis.build_verdicts import judge_builds
from cuwheel.analysis.job_reports import PLAN_FILE, JobReports, read_report, wheel_filename
from cuwheel.errors import InputError
from cuwheel.results import Status

_IMPORT_STEP = "smoke"


@dataclass(frozen=True)
class Verdict:
    """What the reports say of a wheel."""

    passed: bool
    reason: str


class Proof:
    """The verdicts of some reports. `locations` are JSON files, or folders of them."""

    def __init__(self, locations: Iterable[str]) -> None:
        self._verdicts_by_hash: dict[str, list[Verdict]] = {}
        self._reported_names: set[str] = set()
        self._reports_without_import: dict[str, str] = {}  # by a wheel's file name, such as a report of `check`
        for location in locations:
            path = Path(os.path.expanduser(location))
            if (path / PLAN_FILE).is_file():
                self._add_matrix(path)
            else:
                for file in _list_report_files(path):
                    self._add_report(file)

    def judge(self, filename: str, sha256: str) -> Verdict:
        """Return the verdict on a wheel. One report of a failure outweighs any number of others."""
        verdicts = self._verdicts_by_hash.get(sha256, [])
        for verdict in verdicts:
            if not verdict.passed:
                return verdict
        if verdicts:
            return Verdict(passed=True, reason="; ".join(dict.fromkeys(verdict.reason for verdict in verdicts)))
        if report := self._reports_without_import.get(filename):
            reason = f"{report} is no test, as that run did not import it; give the report of `cuwheel smoke` or `ship`"
            return Verdict(passed=False, reason=reason)
        if filename in self._reported_names:
            reason = "the reports are of another file of this name; test this one with `cuwheel smoke`"
            return Verdict(passed=False, reason=reason)
        return Verdict(passed=False, reason="no report has tested it")

    def _add_matrix(self, folder: Path) -> None:
        reports = JobReports.from_folder(folder)
        for build in judge_builds(reports):
            self._reported_names.update(map(wheel_filename, reports.final_wheels_of(build.cell)))
            # A column is where a wheel passed: `build`, `cpu` or a GPU runner's name. `objection` is why the build's
            # wheels may not be published, or is empty.
            for sha256, columns in build.passed_on.items():
                reason = build.objection or f"passed on {', '.join(columns)}"
                self._add(sha256, Verdict(passed=not build.objection, reason=reason))

    def _add_report(self, file: Path) -> None:
        report = read_report(file)
        was_imported = any(step.name == _IMPORT_STEP and step.status == Status.PASSED for step in report.steps)
        for wheel in report.wheels:
            if was_imported:
                self._reported_names.add(wheel_filename(wheel))
            else:
                self._reports_without_import[wheel_filename(wheel)] = file.name
            if wheel.sha256 and report.failed:
                self._add(wheel.sha256, Verdict(passed=False, reason=f"{file.name} is the report of a run that failed"))
            elif wheel.sha256 and was_imported:
                self._add(wheel.sha256, Verdict(passed=True, reason=f"passed in {file.name}"))

    def _add(self, sha256: str, verdict: Verdict) -> None:
        self._verdicts_by_hash.setdefault(sha256, []).append(verdict)


def _list_report_files(path: Path) -> Iterator[Path]:
    if path.is_dir():
        yield from sorted(path.glob("*.json"))
    elif path.is_file():
        yield path
    else:
        raise InputError(f"--reports: {path} is neither a JSON report nor a folder of them")
