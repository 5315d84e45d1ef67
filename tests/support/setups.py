"""Help the tests of `cuwheel init`, which writes a repository's workflows. `ran` is a finished run of it."""

import re
from pathlib import Path

from tests.support.kit import REPO_ROOT, run_checked

# For --uses: the repository and commit that the workflows take cuwheel from.
USES_REFERENCE = f"acme/cuwheel@{'1' * 40}"
MATRIX_FILE = Path(".github/cuwheel.yml")  # lists what to build and where to test it
WHEELS_WORKFLOW = Path(".github/workflows/wheels.yml")
SWEEP = Path(".github/workflows/sweep.yml")  # the scheduled check of the wheels against their newest dependencies
RELEASE_WORKFLOW = Path(".github/workflows/release.yml")
# The job that the manual tells users to add to the workflow.
PUBLISH_JOB_YAML = (
    "\n" + re.search(r"(?s)```yaml\n(  publish:.*?)```", (REPO_ROOT / "docs/init.md").read_text("utf-8"))[1]
)


def read_all_files(folder="."):
    """Return the content of every file below a folder, and None for each folder."""
    return {path: path.read_bytes() if path.is_file() else None for path in Path(folder).rglob("*")}


def statuses(ran):
    """Return what became of each file, by its name without the folder."""
    return {Path(file["path"]).name: file["status"] for file in ran.json["setup"]["files"]}


def differences(ran):
    """Return the lines that the run reported on its out-of-date files, as one text."""
    return "\n".join(line for file in ran.json["setup"]["files"] for line in file["differences"])


def next_steps(ran):
    """Return the run's advice on what the user should do next, as one text."""
    return "\n".join(ran.json["setup"]["next_steps"])


def replace_in_file(path, old, new):
    """Replace a piece that a file must have."""
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")


def git(*arguments, cwd="."):
    """Run git as some user, and return its output."""
    return run_checked("git", "-c", "user.name=Test", "-c", "user.email=test@localhost", *arguments, cwd=cwd).strip()
