"""Which repository and ref the workflows take cuwheel's actions from.

The fixture `demo` makes the current folder a small project. `cuwheel` runs the command line in this process.

`cuwheel init` writes `WHEELS_WORKFLOW`, the workflow that builds wheels, and `MATRIX_FILE`, which lists the builds.
`USES_REFERENCE` is a valid value for --uses. `read_all_files` reads every file of the project, and `next_steps` is the
advice that a run gave.

Exit code 2 means that the input is bad.
"""

import json

import pytest
import yaml

from cuwheel.init import library
from tests.support.projects import write_project
from tests.support.setups import MATRIX_FILE, USES_REFERENCE, WHEELS_WORKFLOW, git, next_steps, read_all_files

pytestmark = [pytest.mark.quick, pytest.mark.usefixtures("demo")]
COMMIT = "a" * 40


@pytest.fixture
def install_folder(tmp_path_factory, monkeypatch):
    """Return an empty folder in whose `scripts` cuwheel believes itself to be."""
    folder = tmp_path_factory.mktemp("home")
    monkeypatch.setattr(library, "_PACKAGE", folder / "scripts/cuwheel")
    return folder


def make_clone(folder, url):
    """Make a repository with one commit, and return that."""
    git("init", "-q", cwd=folder)
    git("remote", "add", "origin", url, cwd=folder)
    git("commit", "-q", "--allow-empty", "-m", "Start", cwd=folder)
    return git("rev-parse", "HEAD", cwd=folder)


@pytest.mark.parametrize("uses", ["a/b@v1.2", "A-b_c/.d.e@release/1.0+x", "1/2@3"])
def test_uses_stays_text(cuwheel, uses):
    ran = cuwheel("init", "--uses", uses)

    step = yaml.safe_load(WHEELS_WORKFLOW.read_text())["jobs"]["status"]["steps"][0]
    assert step["uses"] == uses.replace("@", "/actions/jobs/status@")
    assert "commit hash" in next_steps(ran)
    assert cuwheel("init", "--check").json["setup"]["uses"] == uses


@pytest.mark.parametrize(
    "uses",
    [
        "acme/cuwheel",
        "cuwheel@v1",
        "a/b/c@v1",
        "a/..@v1",
        "a/b@v1 # x",
        "a/b@v1\nrun: x",
        "a/b@${{x}}",
        "a/b@é",
        "*a/b@v",
    ],
)
def test_any_other_uses_is_refused(cuwheel, uses):
    before = read_all_files()

    ran = cuwheel("init", "--uses", uses)

    assert ran.code == 2
    assert "is not OWNER/REPO@REF" in ran.err
    assert read_all_files() == before


@pytest.mark.parametrize(
    "url",
    [
        "git@github.com:acme/cu.wheel.git",
        "https://me:secret@github.com/acme/cu.wheel/",
        "ssh://git@github.com/acme/cu.wheel",
    ],
)
def test_a_clone_knows_its_origin(cuwheel, install_folder, url):
    (install_folder / "actions/jobs").mkdir(parents=True)
    commit = make_clone(install_folder, url)

    assert cuwheel("init").json["setup"]["uses"] == f"acme/cu.wheel@{commit}"


@pytest.mark.parametrize(
    ("record", "uses"),
    [
        ({"url": "https://github.com/acme/cuwheel.git", "vcs_info": {"commit_id": COMMIT}}, f"acme/cuwheel@{COMMIT}"),
        ({"url": "https://example.invalid/acme/cuwheel", "vcs_info": {"commit_id": COMMIT}}, "OWNER/cuwheel@COMMIT"),
        ({"url": "file:///src/cuwheel", "dir_info": {}}, "OWNER/cuwheel@COMMIT"),
    ],
)
def test_an_installed_copy_asks_its_installers_record_and_not_the_repository_around_it(
    cuwheel, install_folder, record, uses
):
    make_clone(install_folder, "https://github.com/someone/their-project")
    write_project(
        install_folder / "scripts/cuwheel-1.0.dist-info",
        {"METADATA": "Name: cuwheel", "direct_url.json": json.dumps(record)},
    )

    assert cuwheel("init").json["setup"]["uses"] == uses


@pytest.mark.usefixtures("install_folder")
def test_the_placeholder_is_announced_and_uses_replaces_it_everywhere(cuwheel):
    assert "The workflows cannot run yet: OWNER/cuwheel@COMMIT" in next_steps(cuwheel("init"))
    MATRIX_FILE.write_text(MATRIX_FILE.read_text() + "# mine\n")

    assert cuwheel("init", "--uses", USES_REFERENCE).code == 0

    assert not [path for path, content in read_all_files().items() if content and b"OWNER" in content]
    assert MATRIX_FILE.read_text().endswith("# mine\n")
