"""Write the matrix file, .github/cuwheel.yml, which lists what the workflows build and test.

Once the file exists it belongs to the user, and `init` does not rewrite it. Its first line gives editors the address of
its JSON schema. That address is in the `UsesReference`: the GitHub repository and ref that cuwheel's actions come from.
If `init` does not know those, it writes PLACEHOLDER_USES.

`Defaults` are the versions that `init` chose for the project. A `Change` is a file's new content, not yet written. An
"axis" is one of the file's lists, such as `python`. A sweep is the scheduled run with the newest dependencies.
"""

import os
from pathlib import Path
from typing import Any

from cuwheel.init import changes, yaml_text
from cuwheel.init.changes import Change
from cuwheel.init.defaults import Defaults
from cuwheel.init.library import PLACEHOLDER_USES, UsesReference
from cuwheel.results.setup import FileStatus, SetupFile
from cuwheel.util.text import read_text

_NAMES = (".github/cuwheel.yml", ".github/cuwheel.yaml")
_RUNNERS_EXAMPLE = """\
# Without a GPU runner, each wheel is built, checked and imported, and no kernel or test is run. To add one:
# runners:
#   - {labels: [self-hosted, h100], gpu: H100, driver: 580}
# cpu-tests: true # also run the tests on GitHub's runners, if they can do without a GPU"""


def find_name(root: Path) -> str:
    """Return the path of a repository's matrix file, or an empty string if it has none."""
    return next((name for name in _NAMES if os.path.lexists(root / name)), "")


def read_table(root: Path) -> dict[str, Any] | None:
    """Return what a repository's matrix file holds, or None if there is no such file to be read."""
    name = find_name(root)
    if not name or not (root / name).is_file():
        return None
    text = read_text(root / name).replace("\t", "  ").replace("\xa0", " ")  # `plan` forgives tabs and no-break spaces
    return yaml_text.parse_table(text)


def report_if_invalid(root: Path) -> Change | None:
    """Return what is said of a matrix file that no workflow could read, or None if it has no such fault."""
    name = find_name(root)
    if not name or not (root / name).is_file() or read_table(root) is not None:
        return None
    file = SetupFile(name, FileStatus.OUT_OF_DATE, "it is not valid YAML, or not a table")
    return Change(file, next_step=f"Correct {name}. `cuwheel plan` names the line.")


def read_project(root: Path) -> Path | None:
    """Return the folder that a repository's matrix file builds, or None if there is no such file to be read."""
    table = read_table(root)
    if table is None:
        return None
    return (root / str(table.get("project") or ".")).resolve()


def create(project: str, defaults: Defaults, library: UsesReference) -> Change:
    """Return the change that adds the file. `project` is the project's path within the repository."""
    lines = [
        f"# yaml-language-server: $schema={library.schema_url}",
        "# What the workflows build and test. `cuwheel plan` shows the jobs that this comes to.",
    ]
    if project != ".":
        lines.append(f"project: {yaml_text.quote(project)}")
    lines += _axis_lines(defaults)
    lines.append("group-pythons: true # one job builds for all Pythons, and compiles what they share once")
    lines += ["", _RUNNERS_EXAMPLE]
    lines += _section_lines(defaults)
    return Change(SetupFile(_NAMES[0], FileStatus.WRITTEN), ("\n".join(lines) + "\n").encode())


def review(root: Path, project: str, library: UsesReference) -> Change:
    """Return what becomes of a file that exists. Only a placeholder that `init` left in its first line is filled in."""
    if invalid := report_if_invalid(root):
        return invalid
    name = find_name(root)
    path = root / name
    next_step = ""  # advice for the user, which `init` prints
    if read_project(root) not in (None, root / project):
        next_step = f"{name} builds another project. To build this one, set `project: {yaml_text.quote(project)}`."
    if path.is_file() and not path.is_symlink():
        old = path.read_bytes()
        # `encode_like` gives a text the encoding and the line ends of the file.
        new = old.replace(
            changes.encode_like(old, PLACEHOLDER_USES.schema_url), changes.encode_like(old, library.schema_url)
        )
        if new != old:
            return Change(SetupFile(name, FileStatus.UPDATED, "only the schema's address"), new, next_step)
    return Change(SetupFile(name, FileStatus.KEPT, "it is yours"), next_step=next_step)


def _axis_lines(defaults: Defaults) -> list[str]:
    lines = [f"os: {_as_list(defaults.systems)} # any of linux, linux-aarch64 and windows"]
    if defaults.torch:
        lines.append(f"torch: {_as_list(defaults.torch)} # such as 2.9, or latest-3 for the newest three")
    if defaults.cuda:
        lines.append(f"cuda: [{defaults.cuda}] # to test several majors on one wheel, list them and add `build: once`")
    elif defaults.torch:
        lines.append("# cuda: [all] # each CUDA that torch is built for, and not only that of its build on PyPI")
    if defaults.pythons:
        lines.append(f"python: {_as_list(defaults.pythons)}")
    if not (defaults.pythons and (defaults.cuda or defaults.torch)):
        lines.append("# The versions that are not listed here come from pyproject.toml.")
    return lines


def _section_lines(defaults: Defaults) -> list[str]:
    """Return the sections that give pull requests and sweeps one Python and one torch."""
    fewer = []
    if defaults.torch and defaults.torch != (defaults.one_torch,):
        fewer.append(f"torch: {defaults.one_torch}")
    if len(defaults.pythons) > 1:
        fewer.append(f"python: {defaults.one_python}")
    if not fewer:
        return []
    table = f"{{{', '.join(fewer)}}}"
    return [
        "",
        "# Fewer jobs for pull requests, and for the weekly sweep.",
        f"pull-request: {table}",
        f"sweep: {table}",
    ]


def _as_list(words: tuple[str, ...]) -> str:
    return f"[{', '.join(words)}]"
