"""Find a project's own tests, to run on the GPU."""

from pathlib import Path

from cuwheel.smoke.run import Tests
from cuwheel.util.text import read_toml


def tests_of(project: Path) -> Tests | None:
    folder = next((project / name for name in ("tests", "test") if (project / name).is_dir()), None)
    if folder is None:
        return None
    # `append` keeps a source tree beside the tests from shadowing the installed package.
    command = ("pytest", "-q", "-p", "no:cacheprovider", "--import-mode=append", str(folder.absolute()))
    return Tests(command, ("pytest", *test_requirements(project)))


def test_requirements(project: Path) -> list[str]:
    """Those of its `test` or `tests` extra or dependency group."""
    data = read_toml(project / "pyproject.toml") if (project / "pyproject.toml").is_file() else {}
    tables = (data.get("project", {}).get("optional-dependencies", {}), data.get("dependency-groups", {}))
    return [
        line for table in tables for name in ("test", "tests") for line in table.get(name, ()) if isinstance(line, str)
    ]
