"""Decide what becomes of each workflow in a repository: write it, refresh it, keep it, or call it out of date.

A workflow is init's if it has init's stamp, whatever its name is by now. It may be edited, and is then only compared
with the wiring of today's template: what carries the plan from job to job. The library is the repository and the ref of
cuwheel's actions.

`cuwheel init` writes three kinds of workflow: one builds wheels, one checks them on a schedule, and one publishes them
to some destinations. The stamp is a comment with the kind and a digest of the text. The plan is the list of builds and
tests. A `Change` is a file's line in the report, with any new content. With `check`, nothing is rewritten.
"""

import difflib
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.errors import InputError
from cuwheel.init import changes, wiring, workflow_text
from cuwheel.init.changes import Change
from cuwheel.init.destinations import PublishDestination, find_destinations, find_unwanted_jobs
from cuwheel.init.library import UsesReference
from cuwheel.init.workflow_text import WorkflowKind
from cuwheel.results.setup import FileStatus, SetupFile
from cuwheel.util.text import read_text

_FOLDER = ".github/workflows"
_TAGS_KEY = re.compile(r"^ +tags:", re.MULTILINE)
_SUFFIXES = (".yml", ".yaml")


@dataclass(frozen=True)
class Workflow:
    """A workflow of init's that a repository has."""

    path: str  # within the repository
    kind: WorkflowKind
    text: str  # with \n for its line ends
    content: bytes


def find_workflows(root: Path) -> list[Workflow]:
    """Return init's workflows in a repository, those that build wheels first."""
    paths = sorted(path for path in (root / _FOLDER).glob("*") if path.suffix in _SUFFIXES)
    texts = {path: _read_if_possible(path) for path in paths}
    workflows = []
    for kind in WorkflowKind:
        for path, text in texts.items():
            name = path.relative_to(root).as_posix()
            if workflow_text.stamped_kind(text) == kind or _has_lost_its_stamp(name, text, kind):
                workflows.append(Workflow(name, kind, text, path.read_bytes()))
    return workflows


def _has_lost_its_stamp(name: str, text: str, kind: WorkflowKind) -> bool:
    """Return whether a workflow without a stamp has a name that init gives to this kind, and uses cuwheel's actions."""
    if workflow_text.stamped_kind(text) in list(WorkflowKind) or name not in _names_for(kind):
        return False
    if kind == WorkflowKind.RELEASE:  # many a repository has a release.yml of its own that uses the other actions
        return "/actions/jobs/release@" in text
    return bool(workflow_text.find_libraries(text))


def create(
    root: Path, kind: WorkflowKind, library: UsesReference, branch: str, destinations: Collection[PublishDestination]
) -> Change:
    """Return the change that adds a workflow. If the user has one of the usual name, it goes beside that."""
    usual_name, other_name = _names_for(kind)
    text = workflow_text.render(kind, library, branch, destinations)
    if destinations:
        text = workflow_text.without_tags(text)
    content = text.encode()
    if not os.path.lexists(root / usual_name):
        return Change(SetupFile(usual_name, FileStatus.WRITTEN), content)
    if os.path.lexists(root / other_name):
        raise InputError(f"{usual_name} and {other_name} are both your own; rename one, so that init has a name")
    file = SetupFile(other_name, FileStatus.WRITTEN, f"{usual_name} is your own, and is kept")
    return Change(file, content, f"Both {usual_name} and {other_name} will run. Delete yours once it is replaced.")


def report_missing(kind: WorkflowKind, *, command: str) -> Change:
    """Return what --check says of a repository that lacks a workflow, which `command` would write."""
    file = SetupFile(_names_for(kind)[0], FileStatus.OUT_OF_DATE, "no workflow here is one that init wrote")
    return Change(file, next_step=f"Run `{command}`.")


def report_abandoned_tags(wheels_workflow: Workflow) -> Change:
    """Return what is said of a repository whose release workflow, which had taken the tags over, is gone."""
    reason = f"it is gone, and {wheels_workflow.path} leaves the tags to it, so nothing runs for a tag"
    next_step = (
        "Run `cuwheel init --publish-to` with your destinations for a new release workflow,"
        " or with `none` to build tags without publishing them."
    )
    return Change(SetupFile(_names_for(WorkflowKind.RELEASE)[0], FileStatus.OUT_OF_DATE, reason), next_step=next_step)


def review(
    workflow: Workflow,
    asked_library: UsesReference | None,
    asked_destinations: Collection[PublishDestination],
    *,
    check: bool,
) -> Change:
    """Return what becomes of a workflow that exists. It keeps its library and destinations unless others are asked."""
    libraries = workflow_text.find_libraries(workflow.text)
    destinations = asked_destinations or find_destinations(workflow.text)
    is_edited = workflow_text.is_edited(workflow.text) or not libraries
    stops_publishing = PublishDestination.NONE in asked_destinations
    if stops_publishing and workflow.kind == WorkflowKind.RELEASE:
        return _remove(workflow, is_edited=is_edited, check=check)
    if is_edited:
        change = _review_edited(workflow, libraries, asked_library, destinations)
        publishes = bool(asked_destinations) and not stops_publishing
        if publishes and workflow.kind == WorkflowKind.WHEELS and _TAGS_KEY.search(workflow.text):
            advice = f"Take `tags` out of {workflow.path}, with any job that publishes, or each tag is built twice."
            change = replace(change, next_step=f"{change.next_step} {advice}".strip())
        return change

    new_text = workflow_text.refresh(workflow.kind, asked_library or libraries[0], workflow.text, destinations)
    if stops_publishing:
        new_text = workflow_text.with_tags(new_text)
    elif asked_destinations:
        new_text = workflow_text.without_tags(new_text)
    old_lines = workflow_text.non_blank_lines(workflow.text)
    new_lines = workflow_text.non_blank_lines(new_text)
    if old_lines == new_lines:
        return Change(SetupFile(workflow.path, FileStatus.KEPT, "it is up to date"))
    if not check:
        reason = "you had not edited it"
        if dropped := find_unwanted_jobs(workflow.text, destinations):
            reason += f"; it no longer publishes to {' or '.join(dropped)}, which --publish-to does not name"
        file = SetupFile(workflow.path, FileStatus.UPDATED, reason)
        next_step = ""
        if asked_library is None:
            next_step = f"The workflows still use {libraries[0]}. If that is older than this cuwheel, give --uses."
        return Change(file, changes.replacing(workflow.content, new_text), next_step)

    diff = list(difflib.unified_diff(old_lines, new_lines, "now", "wanted", n=1, lineterm=""))
    command = "cuwheel init"
    if asked_library:
        command += f" --uses {asked_library}"
    if asked_destinations:
        command += f" --publish-to {','.join(sorted(asked_destinations))}"
    return Change(SetupFile(workflow.path, FileStatus.OUT_OF_DATE, differences=diff), next_step=f"Run `{command}`.")


def _remove(workflow: Workflow, *, is_edited: bool, check: bool) -> Change:
    """Return the change that removes the release workflow, unless something of the user's would be lost."""
    if is_edited:
        file = SetupFile(workflow.path, FileStatus.OUT_OF_DATE, "you have edited it, so it stays and still publishes")
        return Change(file, next_step=f"Delete {workflow.path}, or each tag is built twice and published.")
    if check:
        file = SetupFile(workflow.path, FileStatus.OUT_OF_DATE, "it still publishes")
        return Change(file, next_step="Run `cuwheel init --publish-to none`.")
    return Change(SetupFile(workflow.path, FileStatus.REMOVED, "you had not edited it"))


def _review_edited(
    workflow: Workflow,
    libraries: list[UsesReference],
    asked_library: UsesReference | None,
    destinations: Collection[PublishDestination],
) -> Change:
    faults = wiring.find_faults(workflow_text.read_template(workflow.kind, destinations), workflow.text)
    if workflow.kind == WorkflowKind.RELEASE:
        for place, job in find_unwanted_jobs(workflow.text, destinations).items():
            faults.append(f"jobs.{job} still publishes to {place}; remove it, or add {place} to --publish-to")
    if PublishDestination.NONE in destinations and workflow_text.leaves_tags_to_release(workflow.text):
        faults.append('on.push must have `tags: ["**"]` in the place of the comment on the release workflow')
    if asked_library:
        faults += [f"it uses {other}, and not {asked_library}" for other in libraries if other != asked_library]
    elif len(libraries) > 1:
        faults.append(f"its jobs must use one version of cuwheel, and use {' and '.join(map(str, libraries))}")
    if not faults:
        return Change(SetupFile(workflow.path, FileStatus.KEPT, "you have edited it, and it is up to date"))
    file = SetupFile(workflow.path, FileStatus.OUT_OF_DATE, "you have edited it, so it is left to you", faults)
    command = "cuwheel init"
    if workflow.kind == WorkflowKind.RELEASE:
        command += f" --publish-to {','.join(sorted(destinations))}"
    return Change(file, next_step=f"Edit {workflow.path}, or delete it and run `{command}` for a new one.")


def _names_for(kind: WorkflowKind) -> tuple[str, str]:
    """Return a workflow's usual path, and the one that it gets if the user has taken that."""
    return f"{_FOLDER}/{kind}.yml", f"{_FOLDER}/cuwheel-{kind}.yml"


def _read_if_possible(path: Path) -> str:
    """Return a file's text. A symlink, a folder or a file that is no text cannot be init's, and counts as empty."""
    if path.is_symlink() or not path.is_file():
        return ""
    try:
        return read_text(path).replace("\r\n", "\n")
    except InputError:
        return ""
