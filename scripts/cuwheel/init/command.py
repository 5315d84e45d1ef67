"""The entry function of `cuwheel init`: look at a project, and write its matrix file, settings and workflows.

The matrix file lists what is built and tested. A sweep is the scheduled run with the newest CUDA and dependencies. The
library is the repository and the ref that the workflows take cuwheel's actions from. A `Change` is what is to become of
one file, and `Setup` is the report of them all.
"""

import os
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from cuwheel.config.project_sources import is_project
from cuwheel.errors import InputError
from cuwheel.init import advice, changes, matrix_text, repository, settings_text, workflow_text, workflows
from cuwheel.init.changes import Change
from cuwheel.init.defaults import choose_defaults
from cuwheel.init.destinations import PublishDestination, find_destinations, parse_destinations
from cuwheel.init.labelling import labels_every_wheel
from cuwheel.init.library import PLACEHOLDER_USES, UsesReference, find_own_library, parse_uses
from cuwheel.init.survey import ProjectSurvey, survey_project
from cuwheel.init.workflow_text import WorkflowKind
from cuwheel.init.workflows import Workflow
from cuwheel.results import Result
from cuwheel.results.setup import FileStatus, Setup
from cuwheel.util.text import list_first_few


def init(
    folder: str | Path,
    result: Result | None = None,
    uses: str = "",
    check: bool = False,
    sweep: bool = True,
    *,
    publish_to: Iterable[str] = (),
) -> Result:
    """Set up the repository that holds `folder`, and return the result with its `setup`.

    `uses` is the library, as OWNER/REPO@REF. With `check`, nothing is written and only the workflows are looked at.
    Either way the result fails if a workflow is left out of date. Without `sweep`, the sweep's workflow is left out.
    `publish_to` asks for a release workflow, with some of `releases`, `pages` and `pypi`. `none` removes it.
    """
    result = result or Result()
    with result.step("init") as step:
        asked_library = parse_uses(uses) if uses else None
        destinations = parse_destinations(publish_to)
        folder = _require_folder(folder)
        root = repository.find_root(folder) or folder
        # These are the kinds of workflow to look after.
        kinds = [kind for kind in WorkflowKind if sweep or kind != WorkflowKind.SWEEP]
        existing = [workflow for workflow in workflows.find_workflows(root) if workflow.kind in kinds]
        missing = [kind for kind in kinds if all(workflow.kind != kind for workflow in existing)]
        has_release = WorkflowKind.RELEASE not in missing
        publishes_to = _choose_destinations(destinations, existing)
        if not has_release and not publishes_to:  # it is written only on request
            missing.remove(WorkflowKind.RELEASE)
        library = asked_library or _library_of(existing) or find_own_library() or PLACEHOLDER_USES

        setup = Setup(str(root), str(library), next_steps=advice.advise_on_library(library))
        planned = [workflows.review(workflow, asked_library, destinations, check=check) for workflow in existing]
        if not has_release and not destinations:
            # These workflows leave the building of tags to a release workflow, which is gone.
            abandoning = [workflow for workflow in existing if workflow_text.leaves_tags_to_release(workflow.text)]
            planned += map(workflows.report_abandoned_tags, abandoning[:1])
        if not check:
            project = _find_project(root, folder)
            # The survey is what the project's files show of how it is built.
            survey = survey_project(project)
            planned = _plan_project_files(root, project, survey, library, setup) + planned
            planned += _plan_new_workflows(root, missing, library, publishes_to, setup)
            changes.apply(root, planned)
            # A label is a local version such as +cu128, which PyPI refuses.
            if PublishDestination.PYPI in publishes_to and labels_every_wheel(
                matrix_text.read_table(root) or {}, survey.settings
            ):
                result.warn([advice.NOTHING_FOR_PYPI])
        else:
            if invalid_matrix := matrix_text.report_if_invalid(root):
                planned.append(invalid_matrix)
            # A missing sweep is not reported, since a repository may do without one.
            if WorkflowKind.WHEELS in missing:
                planned.insert(0, workflows.report_missing(WorkflowKind.WHEELS, command="cuwheel init"))
            if WorkflowKind.RELEASE in missing:
                command = f"cuwheel init --publish-to {','.join(sorted(destinations))}"
                planned.append(workflows.report_missing(WorkflowKind.RELEASE, command=command))

        setup.files = [change.file for change in planned]
        setup.next_steps += dict.fromkeys(change.next_step for change in planned if change.next_step)
        if WorkflowKind.WHEELS in missing and not check:
            setup.next_steps += advice.FIRST_RUN_STEPS
        if not check:
            setup.next_steps += advice.advise_on_publishing(destinations - {PublishDestination.NONE})
        result.setup = setup

        counts = Counter(file.status for file in setup.files)
        step.reason = ", ".join(f"{count} {status}" for status, count in counts.items())
        if FileStatus.OUT_OF_DATE in counts:
            result.fail(step, step.reason)
    return result


def _choose_destinations(
    asked: frozenset[PublishDestination], existing: Sequence[Workflow]
) -> frozenset[PublishDestination]:
    """Return where the repository is to publish: where it is asked to, or else where it does."""
    if asked:
        return asked - {PublishDestination.NONE}
    releases = [workflow for workflow in existing if workflow.kind == WorkflowKind.RELEASE]
    return frozenset(place for workflow in releases for place in find_destinations(workflow.text))


def _plan_project_files(
    root: Path, project: Path, survey: ProjectSurvey, library: UsesReference, setup: Setup
) -> list[Change]:
    """Return the changes to the matrix file and to pyproject.toml, and note in `setup` what they rest on."""
    defaults = choose_defaults(survey)  # what to write for such a project
    setup.found |= advice.describe_project(root, project, survey)
    setup.next_steps += advice.advise_on_project(root, project, survey)

    project_path = project.relative_to(root).as_posix()
    if matrix_text.find_name(root):
        matrix = matrix_text.review(root, project_path, library)
    else:
        matrix = matrix_text.create(project_path, defaults, library)
    return [matrix, settings_text.add_settings(root, project, survey, defaults)]


def _plan_new_workflows(
    root: Path,
    kinds: Sequence[WorkflowKind],
    library: UsesReference,
    destinations: Collection[PublishDestination],
    setup: Setup,
) -> list[Change]:
    branch = repository.default_branch(root)
    if WorkflowKind.WHEELS in kinds:
        setup.found["branch"] = branch
    return [workflows.create(root, kind, library, branch, destinations) for kind in kinds]


def _require_folder(folder: str | Path) -> Path:
    path = Path(os.path.expanduser(folder))
    if not path.is_dir():
        raise InputError(f"{path} is not a folder; give that of a project, or of its repository")
    return path.resolve()


def _find_project(root: Path, folder: Path) -> Path:
    """Return the project that a folder stands for: the one that the matrix file builds, itself, or the one below it."""
    named = matrix_text.read_project(root)
    if folder == root and named and named.is_relative_to(root) and is_project(named):
        return named
    if is_project(folder):
        return folder
    visible_folders = [path for path in sorted(folder.glob("[!.]*")) if not path.is_symlink()]
    candidates = [path for path in visible_folders if is_project(path)]
    if len(candidates) == 1:
        return candidates[0]
    message = f"{folder} is not a Python project: it has no pyproject.toml or setup.py"
    if candidates:
        message += f"; give one of {list_first_few([path.name for path in candidates])}"
    raise InputError(message)


def _library_of(existing: Sequence[Workflow]) -> UsesReference | None:
    """Return the library that the repository's workflows already use."""
    libraries = (library for workflow in existing for library in workflow_text.find_libraries(workflow.text))
    return next(libraries, None)
