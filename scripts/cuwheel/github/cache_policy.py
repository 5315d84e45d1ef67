"""Decide whether a job restores from GitHub's cache, and whether it saves to it.

Whoever can run code in a job of the default branch can write that branch's entries, which every other run reads. An
entry is a tar archive that may unpack anywhere, so no check after a restore could make a forged one harmless. So what
must not be tampered with restores nothing: a release, a job with a secret, and a machine that outlives the job.

scripts/job_preparation.py uses this before any dependency is installed, so it imports only the standard library.
"""

import os
from collections.abc import Mapping

from cuwheel.github.event import WorkflowEvent
from cuwheel.github.hosted_runner import is_github_hosted
from cuwheel.util.enums import StrEnum

# These run the branch's own code. Others, such as pull_request_target, have its rights and may run a stranger's.
_EVENTS_THAT_SAVE = ("push", "schedule", "workflow_dispatch")


class CacheMode(StrEnum):
    """The values of the input `cache`, which each action in actions/jobs has."""

    ON = "true"  # on GitHub's own runners
    OFF = "false"
    ALWAYS = "always"  # also on a self-hosted runner, for one that starts each job with an empty disk


def why_not_restore(mode: CacheMode, event: WorkflowEvent, is_release: bool, has_secret: bool) -> str:
    """Return why this job leaves GitHub's cache alone, or an empty string if it restores from it."""
    if is_release or event.name == "release" or os.environ.get("GITHUB_REF", "").startswith("refs/tags/"):
        return "a release takes nothing that another run has left"
    if mode == CacheMode.OFF:
        return "the input cache is false"
    if has_secret:
        return "a job that is given a token takes nothing that another run has left"
    if mode != CacheMode.ALWAYS and not is_github_hosted():
        return "a self-hosted runner keeps its own disk"
    return ""


def may_save(event: WorkflowEvent) -> bool:
    """Return whether a job that restores also saves. Only the default branch does, as every run reads its entries."""
    return event.name in _EVENTS_THAT_SAVE and event.is_on_default_branch


def read_mode(inputs: Mapping[str, str]) -> CacheMode:
    """Return the input `cache`. Raise ValueError if it is none of the choices."""
    return CacheMode(inputs.get("cache", "").strip().lower() or CacheMode.ON)
