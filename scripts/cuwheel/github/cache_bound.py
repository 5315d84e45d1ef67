"""Keep the cache of a self-hosted runner to its size, as the last thing that an action does.

GitHub's own runners are thrown away after each job. A self-hosted one keeps its cache, which would grow without end.
"""

import os
from collections.abc import Mapping
from pathlib import Path

from cuwheel import config
from cuwheel.errors import CuwheelError
from cuwheel.results import Result, Status, Step


def keep_to_size(result: Result, inputs: Mapping[str, str]) -> None:
    """Prune a self-hosted runner's cache if it is too large, and add that step to the action's result.

    The files that the result names stay, for the job's later steps. A failure here does not fail the job.
    """
    if os.environ.get("RUNNER_ENVIRONMENT") != "self-hosted":
        return
    from cuwheel.cache import prune_if_too_large

    # `log` is a build's log file, and `kept` are the wheels that were built and could not be finished.
    reported = [result.log, *(result.kept or ()), *(wheel.path for wheel in result.wheels)]
    try:
        settings = config.load(inputs, Path(inputs.get("project", "")))
        pruning = prune_if_too_large(settings, keep=[Path(path) for path in reported if path])
    except (CuwheelError, OSError) as error:
        if not result.error:  # otherwise the command has met the same fault, and reports it
            result.steps.append(Step("prune", Status.SKIPPED, str(error)))
        return
    if pruning:
        (step,) = pruning.steps
        step.reason = "; ".join([step.reason, *(pruning.warnings or ())])
        result.steps.append(step)
