"""Find a project's own tests, to run on the GPU."""

from dataclasses import dataclass
from pathlib import Path

from cuwheel.config.project_sources import find_tests_folder
from cuwheel.util.text import read_toml


@dataclass(frozen=True)
class ProjectTests:
    """What to run on the GPU when the settings name no test command."""

    command: tuple[str, ...]
    requires: tuple[str, ...]  # the packages to install first


def find_project_tests(project: Path) -> ProjectTests | None:
    """Return how to run pytest on a project's folder `tests` or `test`, or None if it has neither."""
    folder = find_tests_folder(project)
    if folder is None:
        return None
    # `append` keeps a source tree beside the tests from shadowing the installed package.
    command = ("pytest", "-q", "-p", "no:cacheprovider", "--import-mode=append", str(folder.absolute()))
    return ProjectTests(command, requires=("pytest", *_read_test_requirements(project)))


def _read_test_requirements(project: Path) -> list[str]:
    """Return the requirements of the project's extras and dependency groups that are named `test` or `tests`."""
    path = project / "pyproject.toml"
    if not path.is_file():
        return []
    pyproject = read_toml(path)
    extras = pyproject.get("project", {}).get("optional-dependencies", {})
    groups = pyproject.get("dependency-groups", {})
    requirements = []
    for table in (extras, groups):
        for name in ("test", "tests"):
            # A group's entry may also be a table that includes another group.
            requirements += [entry for entry in table.get(name, ()) if isinstance(entry, str)]
    return requirements
