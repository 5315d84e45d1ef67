"""Join the wheels of a matrix's builds in a workflow, if the matrix file has `combine: true`.

Each such build uploads its wheel as a "part", in the artifact NAME-parts-COMBINED-BUILD, where the last two are ids.
Every test job joins the parts for itself. The status job joins them again, and uploads the result to be published.
Combining gives the same bytes on every machine, and the status job confirms that those were tested.

A `Combining` describes one combined wheel, with the ids of its `builds`. A cell is one build or test of the matrix.
`JobReports` holds the plan and the JSON report of each job. A test cell's `build` is the id of the build that it tests.
A missing or outdated part is a StepError, which fails the job with exit code 1.
"""

from dataclasses import replace
from pathlib import Path

from cuwheel.analysis.cell_verdicts import judge_cell
from cuwheel.analysis.job_reports import JobReports
from cuwheel.config import Settings
from cuwheel.errors import StepError
from cuwheel.results import Result, WheelResult
from cuwheel.results.matrix import CellStatus, Combining
from cuwheel.storage.files import sha256_of
from cuwheel.util.text import count_with_noun

PARTS_FOLDER = "cuwheel-parts"


def join_parts(combining: Combining, *, downloads: Path, folder: Path, settings: Settings, result: Result) -> None:
    """Write each Python's combined wheel into `folder`, from the artifacts in `downloads`, and into the result."""
    from cuwheel.combine import combine  # every action imports this module, and few need the command

    parts: list[str] = []
    for build in combining.builds:
        wheels = sorted(downloads.glob(f"*-parts-{combining.id}-{build}/*.whl"))
        if len(combining.builds) == 1:  # an artifact that is downloaded alone gets no folder of its own
            wheels = wheels or sorted(downloads.glob("*.whl"))
        if not wheels:
            raise StepError(f"there is no wheel from {build}, so none can be combined")
        parts += map(str, wheels)
    combine(parts, folder, replace(settings, py3_none=combining.py3_none, first_wins=combining.first_wins), result)


def join_for_publishing(
    reports: JobReports, *, downloads: Path, folder: Path, settings: Settings, result: Result
) -> None:
    """Write each combined wheel whose tests all saw these very bytes into `folder`, and add it to the result."""
    if not reports.combinings:
        return
    with result.step("combine") as step:
        written: list[WheelResult] = []
        for combining in reports.combinings:
            tests = [judge_cell(cell, reports) for cell in reports.planned_cells if cell.build in combining.builds]
            passed = [cell for cell in tests if cell.status == CellStatus.PASSED]
            tested_hashes = {wheel.sha256 for cell in passed for wheel in reports.wheels_of(cell)}
            if not tested_hashes:  # the cells say why
                continue
            joined = Result()
            join_parts(combining, downloads=downloads, folder=folder, settings=settings, result=joined)
            for wheel in joined.wheels:
                wheel.sha256 = sha256_of(Path(wheel.path))
            if not tested_hashes <= {wheel.sha256 for wheel in joined.wheels}:
                raise StepError(f"a build for {combining.id} was run again after a test; run its tests again too")
            for wheel in joined.wheels:  # there is one for each Python of the builds
                if wheel.sha256 in tested_hashes:
                    written.append(wheel)
                else:
                    Path(wheel.path).unlink()
        result.wheels += written
        step.reason = count_with_noun(len(written), "wheel")
        if not written:
            step.skip("no test of a combined wheel has passed")
