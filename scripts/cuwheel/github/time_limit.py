"""Work out how long a job's build may run, so that the job can save what it has compiled before GitHub ends it."""

import re
from collections.abc import Mapping

from cuwheel.errors import InputError

_DEFAULT_MINUTES = "360"  # GitHub's own default for a job's `timeout-minutes`
# What is kept back for the checkout before the build, and for the checks and the uploads after it.
_LONGEST_RESERVE_SECONDS = 20 * 60
_LARGEST_RESERVED_SHARE = 0.25


def seconds_for_build(inputs: Mapping[str, str], *, seconds_spent: float) -> int:
    """Return the build's time limit, from the input `timeout-minutes` and the time that the job has taken so far."""
    minutes = inputs.get("timeout_minutes") or _DEFAULT_MINUTES
    if not re.fullmatch(r"[1-9][0-9]{0,4}", minutes):
        raise InputError(f"the input timeout-minutes must be the job's limit in whole minutes, not {minutes!r}")
    job_seconds = int(minutes) * 60
    reserve = min(_LONGEST_RESERVE_SECONDS, job_seconds * _LARGEST_RESERVED_SHARE)
    return max(1, int(job_seconds - reserve - seconds_spent))
