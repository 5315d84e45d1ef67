"""Report what the first steps of a job action have done, and tell its last steps what to save in GitHub's cache.

The step `prepare` is scripts/job_preparation.py. A step `restore-KIND` follows it for each kind of entry that the job
keeps in the cache. The step that runs the job's command gets their outputs as JSON, and this module reads them.

A job action, in actions/jobs, does all of one job of a workflow. An entry is an archive of some folders in GitHub's
cache. A `Step` is one line of cuwheel's report, and not a step of GitHub's.
"""

import json
import os
import time
from collections.abc import Mapping
from typing import NamedTuple

from cuwheel.github.cache_entries import ActionsCacheEntry, EntryKind, NotWorthSavingError
from cuwheel.results import Status, Step
from cuwheel.storage import compiled_objects
from cuwheel.util import serialize

CACHE_STEP = "cache"
_STEPS_VARIABLE = "CUWHEEL_ACTION_STEPS"  # a job action sets it to toJSON(steps)


class Preparation(NamedTuple):
    """What to add to a job's report and to its step's outputs."""

    steps: list[Step]
    outputs: dict[str, str]  # `save-KIND` is the key for each entry that is to be saved


def seconds_since_start() -> float:
    """Return how long ago the job action's first step started, or 0 if that is not known."""
    if started_at := _read_outputs_by_step().get("prepare", {}).get("started-at"):
        return time.time() - float(started_at)
    return 0


def review(*, has_command_passed: bool = False) -> Preparation:
    """Return the steps that prepared this job, and the entries to save now that its command has run."""
    outputs_by_step = _read_outputs_by_step()
    if "prepare" not in outputs_by_step:  # this is no job action
        return Preparation([], {})
    prepared = outputs_by_step["prepare"]
    if "report" not in prepared:
        return Preparation([Step(CACHE_STEP, Status.SKIPPED, "the job could not be prepared")], {})

    steps = [serialize.load(Step, fields) for fields in json.loads(prepared["report"])]
    outputs = {}
    phrases = []
    for entry in _read_entries(prepared):
        restored_key = outputs_by_step.get(f"restore-{entry.kind}", {}).get("cache-matched-key", "")
        phrase = f"{entry.kind} restored" if restored_key else f"{entry.kind} not found"
        try:
            if entry.kind == EntryKind.COMPILED and has_command_passed:  # a whole build has used all that it needs
                for folder in entry.list_folders():
                    compiled_objects.remove_unused(folder, since=float(prepared["started-at"]))
            if prepared["may-save"] == "true" and (key := entry.key_to_save(restored_key)):
                outputs[f"save-{entry.kind}"] = key
                phrase += ", to be saved"
        except (NotWorthSavingError, OSError) as error:
            phrase += f", not to be saved: {error}"
        phrases.append(phrase)
    if phrases:
        steps.append(Step(CACHE_STEP, reason="; ".join(phrases)))
    return Preparation(steps, outputs)


def _read_outputs_by_step() -> dict[str, dict[str, str]]:
    context = json.loads(os.environ.get(_STEPS_VARIABLE) or "{}")
    return {name: step.get("outputs") or {} for name, step in context.items()}


def _read_entries(prepared: Mapping[str, str]) -> list[ActionsCacheEntry]:
    """Return the entries that `prepare` named: `KIND-key` is the start of their keys, and `KIND-path` their globs."""
    kinds = [kind for kind in EntryKind if f"{kind}-key" in prepared]
    return [ActionsCacheEntry(kind, prepared[f"{kind}-key"], prepared[f"{kind}-path"].splitlines()) for kind in kinds]
