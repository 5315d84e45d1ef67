"""Run actions/jobs/index, which lists a release's wheels in a package index on the branch that GitHub Pages serves.

The branch, and not the served site, is what the index is carried over from. A fetch from the site could be stale or
fail, and Pages ignores a second deployment of an artifact for one commit, which is what a scheduled run would make.
An asset is a file of a release, and the manifest is the index's list of its wheels.
"""

import re
from collections.abc import Mapping
from pathlib import Path

from cuwheel.config import Settings
from cuwheel.errors import InputError
from cuwheel.index import index
from cuwheel.listed.manifest import MANIFEST_FILE
from cuwheel.remote.git_branch import update_branch
from cuwheel.remote.github_api import GitHubApi, GitHubNotFoundError
from cuwheel.remote.github_releases import GitHubReleases, server_url
from cuwheel.results import Result, Step
from cuwheel.storage.files import sha256_of

_FOLDER = re.compile(r"\w[\w.-]*(/\w[\w.-]*)*")
_MOST_EARLIER_RELEASES = 100  # that a new index looks into; each takes a request


def update_index(inputs: Mapping[str, str], result: Result, *, wheels_folder: Path, reports_folder: Path) -> str:
    """Add the release of the input `tag` to the index. Return its address, or nothing if Pages does not serve it."""
    token = inputs["token"]
    tag = inputs["tag"]
    branch = inputs["branch"]
    folder = inputs["folder"].strip("/")
    if not _FOLDER.fullmatch(folder):
        raise InputError(f"the input folder cannot be {folder!r}; give a folder of the branch, such as whl")
    github = GitHubReleases(token=token)
    local_wheels = _select_released(wheels_folder, tag, github)
    reports = [str(reports_folder)] if local_wheels and reports_folder.is_dir() else []
    earlier_steps = list(result.steps)

    def add_release(checkout: Path) -> None:
        result.steps = list(earlier_steps)  # this is called again if another run has pushed first
        result.warnings = None
        if [entry.name for entry in checkout.iterdir()] == [".git"]:
            (checkout / ".nojekyll").touch()  # a new branch has nothing for Jekyll to build
        tags = [tag]
        if not (checkout / folder / MANIFEST_FILE).exists():
            tags += _list_earlier_tags(github)
        # `replace`, since a link with another hash than its file's would serve nobody.
        index(
            local_wheels,
            checkout / folder,
            Settings(),
            result,
            from_releases=tags,
            reports=reports,
            replace=True,
            token=token,
        )
        for lock_file in (checkout / folder).glob(".*.lock"):
            lock_file.unlink()

    url = f"{server_url()}/{github.repository}"
    update = update_branch(url, branch=branch, token=token, message=f"List the wheels of {tag}", edit=add_release)
    with result.step("push") as step:
        step.reason = f"{branch} is at {update.commit[:12]}"
        if not update.is_changed:
            step.reason += ", as it was"
    with result.step("pages") as step:
        site_url = _have_site_built(GitHubApi(token), step, branch=branch, commit=update.commit)
    if not site_url:
        result.warnings = [*(result.warnings or ()), f"users cannot reach the index yet: {step.reason}"]
        return ""
    return f"{site_url.rstrip('/')}/{folder}/"


def has_wheels_from_publish(github: GitHubReleases, tag: str) -> bool:
    """Return whether a tag's release has a wheel with its metadata beside it, as `cuwheel publish` leaves it."""
    release = github.find_published(tag)
    return release is not None and any(asset.name.endswith(".whl.metadata") for asset in github.list_assets(release))


def _list_earlier_tags(github: GitHubReleases) -> list[str]:
    """Return the tags of the releases that a new index starts with. So one that was deleted comes back."""
    releases = [release for release in github.list_releases() if not release.is_draft and not release.is_prerelease]
    return [
        release.tag for release in releases[:_MOST_EARLIER_RELEASES] if has_wheels_from_publish(github, release.tag)
    ]


def _select_released(wheels_folder: Path, tag: str, github: GitHubReleases) -> list[str]:
    """Return this run's wheels that are in the release. Their binaries tell the index which GPUs they serve."""
    paths = sorted(wheels_folder.rglob("*.whl"))
    release = github.find_published(tag)
    if release is None:
        return []
    released = {(asset.name, asset.sha256) for asset in github.list_assets(release)}
    return [str(path) for path in paths if (path.name, sha256_of(path)) in released]


def _have_site_built(api: GitHubApi, step: Step, *, branch: str, commit: str) -> str:
    """Ask Pages to serve a commit, unless it does. Return the site's address, or skip the step if there is no site.

    GitHub's manual says that a push with a job's own token starts no build.
    """
    path = f"/repos/{api.repository}/pages"
    site = _get_if_any(api, path)
    if not site or site.get("build_type") == "workflow" or site.get("source") != {"branch": branch, "path": "/"}:
        step.skip(f"in the repository's settings, set Pages to deploy from the root of the branch {branch}")
        return ""
    last_build = _get_if_any(api, f"{path}/builds/latest")
    step.reason = f"{site['html_url']} is built from that commit"
    if not last_build or last_build["commit"] != commit or last_build["status"] == "errored":
        api.call("POST", f"{path}/builds")
        step.reason = f"asked for a build of {site['html_url']}"
    return str(site["html_url"])


def _get_if_any(api: GitHubApi, path: str) -> Mapping[str, object] | None:
    try:
        return dict(api.call("GET", path))
    except GitHubNotFoundError:
        return None
