"""actions/jobs/index carries the index over from its branch, and no failure or other run makes it lose a wheel.

The index is a package index on GitHub Pages, whose wheels lie in the repository's releases.

`site` is a fake of GitHub with releases, a git repository and a Pages site. Its `built_commits` are those that Pages
was asked to build. It calls `git_mishap_for` at each request of git's, and sends any `Response` that this returns.

The fixture `serve` starts an HTTP server on loopback.

Exit code 2 means that the input is bad, and 3 that the machine or a server failed.
"""

import json
import shutil
from pathlib import Path

import pytest

from cuwheel.github.jobs import ReleaseAction
from cuwheel.github.release_jobs import run_release_action
from tests.support.fake_github import FAKE_GITHUB_TOKEN, Response
from tests.support.fake_pages import PAGES_BRANCH, FakePages
from tests.support.kit import read_member, write_wheel
from tests.support.setups import git

pytestmark = pytest.mark.usefixtures("only_loopback")


@pytest.fixture
def site(serve, monkeypatch, tmp_path):
    site = FakePages(serve, tmp_path / "server")
    for name, value in {**site.env, "RUNNER_TEMP": str(tmp_path / "temp")}.items():
        monkeypatch.setenv(name, value)
    return site


def add_release(site, version, with_metadata=True):
    path = write_wheel("built", "demo", f"{version}+cu130")
    files = {path.name: path.read_bytes()}
    if with_metadata:
        files[f"{path.name}.metadata"] = read_member(path, f"demo-{version}+cu130.dist-info/METADATA")
    site.add_release(f"v{version}", files)
    return path


def update(tag, **inputs):
    return run_release_action(
        ReleaseAction.INDEX, {"token": FAKE_GITHUB_TOKEN, "tag": tag, "branch": PAGES_BRANCH, "folder": "whl", **inputs}
    )


def listed_versions(site):
    return [entry["filename"].split("-")[1] for entry in json.loads(site.read("whl/cuwheel-index.json"))["wheels"]]


def push_file(site, name):
    """Add a file to the branch, as the project's own workflow for its manual would."""
    git("clone", "-q", "-b", PAGES_BRANCH, site.git_folder, name)
    Path(name, name).write_text("theirs")
    git("add", ".", cwd=name)
    git("commit", "-qm", "Add a page", cwd=name)
    git("push", "-q", cwd=name)


def test_each_release_is_added_and_the_rest_of_the_site_stays(site):
    add_release(site, "1")
    result, outputs = update("v1")
    assert not result.failed, result.error
    assert outputs == {"url": f"{site.site_url}whl/"}
    push_file(site, "manual.html")
    add_release(site, "2")

    update("v2")
    update("v2")

    assert listed_versions(site) == ["1+cu130", "2+cu130"]
    assert site.read("manual.html") == b"theirs"
    assert site.git("rev-list", "--count", PAGES_BRANCH) == "3"
    assert site.built_commits[1:] == [site.git("rev-parse", PAGES_BRANCH)]
    assert [name for name in site.git("ls-tree", "-r", "--name-only", PAGES_BRANCH).split() if "/." in name] == []


def test_a_wheel_that_the_run_built_and_did_not_release_is_not_listed(site, tmp_path):
    folder = tmp_path / "temp/cuwheel-wheels/build"
    write_wheel(folder, "demo", "1+cu128")
    shutil.copy(add_release(site, "1"), folder)

    update("v1")

    assert listed_versions(site) == ["1+cu130"]
    assert ".whl" not in site.git("ls-tree", "-r", "--name-only", PAGES_BRANCH)


def test_a_run_that_pushes_meanwhile_is_not_undone(site):
    add_release(site, "1")
    update("v1")
    add_release(site, "2")
    add_release(site, "3")

    def let_another_run_push_first(number, method, path):
        if "git-receive-pack" in path:
            site.git_mishap_for = lambda number, method, path: None
            site.git("update-ref", f"refs/heads/{PAGES_BRANCH}", with_v3)

    before = site.git("rev-parse", PAGES_BRANCH)
    update("v3")
    with_v3 = site.git("rev-parse", PAGES_BRANCH)
    site.git("update-ref", f"refs/heads/{PAGES_BRANCH}", before)
    site.git_mishap_for = let_another_run_push_first

    result, _ = update("v2")

    assert [step.name for step in result.steps] == ["index", "push", "pages"]
    assert listed_versions(site) == ["1+cu130", "2+cu130", "3+cu130"]


@pytest.mark.parametrize("status", [404, pytest.param(502, marks=pytest.mark.slow)])
def test_a_failure_from_any_of_gits_requests_on_leaves_the_index_as_it_was(site, status):
    add_release(site, "1")
    update("v1")
    request_count = len(site.git_requests)
    head = site.git("rev-parse", PAGES_BRANCH)
    add_release(site, "2")

    for first in range(1, request_count + 4):  # a branch that exists takes three more, for the fetch
        site.git_requests.clear()
        site.git_mishap_for = lambda number, *_, first=first: Response(status, b"") if number >= first else None

        result, _ = update("v2")

        assert result.exit_code == 3
        assert FAKE_GITHUB_TOKEN not in result.error
        assert site.git("rev-parse", PAGES_BRANCH) == head


def test_a_branch_that_was_deleted_gets_the_earlier_releases_back(site):
    add_release(site, "0.1", with_metadata=False)  # it was not made by `publish`
    add_release(site, "1")
    add_release(site, "2")

    update("v2")

    assert listed_versions(site) == ["1+cu130", "2+cu130"]


def test_without_pages_the_branch_is_made_and_the_next_run_has_it_built(site):
    add_release(site, "1")
    site.has_pages = False

    result, outputs = update("v1")

    assert outputs == {"url": ""}
    assert "set Pages to deploy from the root of the branch gh-pages" in result.warnings[0]
    site.has_pages = True
    update("v1")
    assert site.built_commits == [site.git("rev-parse", PAGES_BRANCH)]


@pytest.mark.parametrize("folder", ["..", "a/../..", ".git", "/"])
def test_the_folder_must_lie_in_the_branch(site, folder):
    assert update("v1", folder=folder)[0].exit_code == 2
