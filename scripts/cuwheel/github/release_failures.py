"""Remember which builds keep failing to reach a release, so that a scheduled workflow does not try them every night.

The state is a JSON file that each run leaves for the next. Users keep it, so its field names are a stored format. A
cell is one build or test of the matrix. A build that is held back gets no job.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.analysis.build_verdicts import judge_builds
from cuwheel.analysis.job_reports import JobReports
from cuwheel.errors import InputError
from cuwheel.results.matrix import CellStatus
from cuwheel.storage.files import atomic_write
from cuwheel.util import serialize
from cuwheel.util.redaction import redact
from cuwheel.util.text import read_text

MOST_ATTEMPTS = 3
HOW_TO_RETRY = "start the workflow by hand to try again"
_SCHEMA = 1
_LONGEST_REASON = 500


@dataclass(frozen=True)
class Failure:
    """A build whose wheels did not get into a release."""

    release: str  # the address of the release's page
    cell: str  # the id of the build's cell
    versions: str  # its system and versions, in words
    attempts: int  # how many runs in a row have tried it
    reason: str  # why the last of them failed


def read_failures(path: Path) -> list[Failure]:
    """Return the entries of a state file, or [] if it does not exist."""
    if not path.exists():
        return []
    try:
        state = json.loads(read_text(path))
        if state["schema"] != _SCHEMA:
            raise InputError(f"{path} has schema {state['schema']!r:.20}, from a later cuwheel; {HOW_TO_RETRY}")
        return serialize.load(list[Failure], state["failures"])
    except (ValueError, KeyError, TypeError, RecursionError):
        raise InputError(f"{path} is not the state of a release workflow; {HOW_TO_RETRY}") from None


def write_failures(path: Path, failures: Sequence[Failure]) -> None:
    """Replace a state file. Passwords are left out, since the file is uploaded as an artifact."""
    text = json.dumps({"schema": _SCHEMA, "failures": serialize.dump(failures)}, indent=1)
    with atomic_write(path) as stream:
        stream.write(redact(text).encode())


def list_held_back(failures: Sequence[Failure], *, release: str) -> dict[str, str]:
    """Return why each build of a release that has had all its attempts gets no job, by the id of its cell."""
    return {
        failure.cell: f"it has failed in {failure.attempts} runs; {HOW_TO_RETRY}"
        for failure in failures
        if failure.release == release and failure.attempts >= MOST_ATTEMPTS
    }


def update_failures(
    earlier: Sequence[Failure], reports: JobReports, *, release: str, upload_problem: str
) -> list[Failure]:
    """Return the state after a run for a release. `upload_problem` says why wheels that passed were not published.

    A build that is published by now, or has left the matrix, is forgotten.
    """
    earlier_by_cell = {failure.cell: failure for failure in earlier if failure.release == release}
    failures = [failure for failure in earlier if failure.release != release]
    for cell in reports.planned_cells:
        if cell.status == CellStatus.NOT_RUN and cell.id in earlier_by_cell:  # it got no job, so nothing is new
            failures.append(earlier_by_cell[cell.id])
    for build in judge_builds(reports):
        # `objection` says why the build's wheels may not be published, and is empty if they may.
        reason = build.objection or upload_problem
        if not reason:
            continue
        attempts = 1
        if build.cell.id in earlier_by_cell:
            attempts += earlier_by_cell[build.cell.id].attempts
        failures.append(Failure(release, build.cell.id, str(build.cell), attempts, reason[:_LONGEST_REASON]))
    return failures
