"""Put into words what `init` found in a project, and what its user should do next.

A `ProjectSurvey` holds the facts that were read from the project's files, and its `settings` are the project's existing
[tool.cuwheel]. A `UsesReference` is the GitHub repository and ref that cuwheel's actions come from.
The matrix file, .github/cuwheel.yml, lists what the workflows build and test.
"""

from collections.abc import Collection
from pathlib import Path

from cuwheel.config.choices import PythonAbi
from cuwheel.init import repository
from cuwheel.init.destinations import PublishDestination
from cuwheel.init.library import PLACEHOLDER_USES, UsesReference
from cuwheel.init.settings_text import option_to_switch_on
from cuwheel.init.survey import ProjectSurvey
from cuwheel.util.text import count_with_noun, is_utf16, list_first_few

_ABI_WORDS = {
    PythonAbi.CPYTHON: "a wheel for each",
    PythonAbi.ABI3: "one abi3 wheel for all",
    PythonAbi.PY3: "one py3 wheel for all",
}
NOTHING_FOR_PYPI = (
    "PyPI would get no wheel: it takes none with a label such as +cu128, and the matrix gives one to each. Build for"
    " one torch and one CUDA major without `label`, use `combine` or `name-suffix`, or leave pypi out of --publish-to"
)
FIRST_RUN_STEPS = (
    "Run `cuwheel plan` in the repository's top folder to see the jobs. Then commit the files and push.",
    "Require the check `wheels / status` in the branch's rules.",
    "To run kernels and tests, add a GPU runner to the matrix file.",
)


def describe_project(root: Path, project: Path, survey: ProjectSurvey) -> dict[str, str]:
    """Return the facts that decided what was written, by topic."""
    found = {
        "project": project.relative_to(root).as_posix(),
        "backend": survey.backend,
        "CUDA": count_with_noun(survey.cuda_source_count, ".cu file"),
        "torch": _describe_torch(survey),
        "Python": f"{survey.declared.requires_python or 'any'}, with {_ABI_WORDS[survey.abi]}",
        "Windows": _describe_windows(survey),
        "tests": "none in `tests` or `test`; the setting `test-command` can name them",
    }
    if survey.settings.get("test_command"):
        found["tests"] = "the setting `test-command`"
    elif survey.tests:
        found["tests"] = f"{survey.tests.relative_to(root).as_posix()}, for pytest on a GPU runner"
    if submodules := repository.submodules(root):
        found["submodules"] = f"{list_first_few(submodules)}, which each build checks out"
    return found


def advise_on_project(root: Path, project: Path, survey: ProjectSurvey) -> list[str]:
    """Return what stands between this project and a first run that passes."""
    steps = []
    if not (root / ".git").exists():
        steps.append("This is no git repository. GitHub reads `.github` only in a repository's top folder.")
    if is_utf16(project / "pyproject.toml"):
        steps.append("Save pyproject.toml as UTF-8. It is UTF-16, which no build backend reads.")
    # `cuda_options` are the build's switches for CUDA that are off. Existing settings may well switch them on.
    if survey.cuda_options and not survey.settings and not option_to_switch_on(survey):
        options = list_first_few(survey.cuda_options)
        steps.append(f"CUDA seems to be off by default, by {options}. Switch it on with the setting `config-setting`.")
    empty_submodules = [path for path in repository.submodules(root) if not any((root / path).glob("*"))]
    if empty_submodules:
        names = list_first_few(empty_submodules)
        steps.append(f"Submodules that are not checked out were not read, and may need settings: {names}.")
    return steps


def advise_on_publishing(destinations: Collection[PublishDestination]) -> list[str]:
    """Return what must be done on GitHub and on PyPI for a release workflow."""
    steps = []
    if PublishDestination.PYPI in destinations:
        steps.append(
            "On PyPI, make the release workflow, with the environment `pypi`, the project's trusted publisher."
        )
    if destinations:
        steps.append("To release, push a tag such as v1.0.")
    if PublishDestination.PAGES in destinations:
        steps.append("After the first release, set GitHub Pages to deploy from the root of the branch gh-pages.")
    return steps


def advise_on_library(library: UsesReference) -> list[str]:
    """Return what is wrong with the repository and ref that the actions come from (the "library"), if anything."""
    if library == PLACEHOLDER_USES:
        return [
            f"The workflows cannot run yet: {PLACEHOLDER_USES} in them is a placeholder. "
            "Run `cuwheel init --uses OWNER/REPO@REF` with cuwheel's repository on GitHub and a commit."
        ]
    if not library.is_commit:
        return [f"Whoever owns {library.repository} can move {library.ref}. A full commit hash in --uses is safer."]
    return []


def _describe_torch(survey: ProjectSurvey) -> str:
    if survey.torch is None:
        return "it is not built against torch"
    version = survey.settings.get("torch") or str(survey.torch) or "any version"
    return f"it is built against torch, {version}"


def _describe_windows(survey: ProjectSurvey) -> str:
    if survey.declares_windows:
        return "a classifier names it"
    if survey.handles_windows:
        return "the build has a case for it, and no classifier names it; add it to `os` to try"
    return "no sign of it"
