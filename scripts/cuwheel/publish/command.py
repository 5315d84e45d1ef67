"""The entry function of `cuwheel publish`, which uploads the wheels that passed their tests to a GitHub Release.

A new release is made as a draft, which the public cannot see, and is published once it has every file. So nobody meets
half a release, and a repository whose releases are immutable gets all the wheels in. An asset is a file of a release.
The `Proof` is what the JSON reports of builds and tests say of each wheel.

A StepError says that the release cannot take the wheels. A MachineError says that GitHub or the token failed.

A wheel has "passed" if a report shows that its very bytes were tested and worked. Any other is "withheld". A rolling
release is one whose files may be replaced, such as a nightly build's.
"""

import tempfile
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list
from cuwheel.errors import InputError, MachineError, StepError
from cuwheel.publish import changes, transfer
from cuwheel.publish.changes import WheelChange
from cuwheel.publish.local_files import LocalWheel, find_wheels, read_wheels
from cuwheel.publish.proof import Proof
from cuwheel.publish.tag_version import refuse_other_versions
from cuwheel.publish.transfer import ReleaseContents
from cuwheel.remote.github_api import AccessDeniedError
from cuwheel.remote.github_releases import GitHubReleases, Release, require_tag_name, token_from_environment
from cuwheel.results import Result
from cuwheel.results.publication import Publication, PublishedWheel, UploadStatus
from cuwheel.util.text import count_with_noun
from cuwheel.wheel.name import parse_name


def publish(
    wheels: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    *,
    reports: Iterable[str] = (),
    untested: bool = False,
    skip_failed: bool = False,
    rolling: bool = False,
    draft: bool = False,
    dry_run: bool = False,
    token: str = "",
) -> Result:
    """Upload `wheels` to the release of `settings.tag`, and return the result with its `publication`.

    `reports` must show that each wheel passed, unless `untested` waives that. With `skip_failed`, the wheels that
    passed are published without the others. `rolling` lets a wheel replace a published one. With `draft`, a release
    that is not yet published stays so. Those two are settings as well. Without `token`, that of GH_TOKEN or
    GITHUB_TOKEN is used.
    """
    result = result or Result()
    reports = as_string_list(reports)
    rolling = rolling or settings.rolling
    draft = draft or settings.draft
    token = token or token_from_environment()
    _validate(settings.tag, reports, untested=untested, has_token=bool(token) or dry_run)
    github = GitHubReleases(token=token, repository=settings.repository)
    paths = find_wheels(as_string_list(wheels))
    if not rolling and not settings.any_version:
        refuse_other_versions(paths, settings.tag)
    publication = Publication(github.repository, settings.tag, is_dry_run=dry_run)

    with tempfile.TemporaryDirectory(prefix="cuwheel-") as scratch:
        with result.step("proof") as step:
            proof = Proof(reports)
            local_wheels = read_wheels(paths, Path(scratch))
            if untested:
                step.skip("--untested was given, so nothing shows that the wheels work")
                passed = dict.fromkeys(local_wheels, "not tested")
            else:
                passed = _select_passed(local_wheels, proof, publication)
                step.reason = f"{len(passed)} of {count_with_noun(len(local_wheels), 'wheel')} passed"
            if publication.wheels:  # some are withheld
                result.publication = publication
                if not passed:
                    result.fail(step, step.reason)
                    return result
                if not skip_failed:
                    result.fail(step, f"{step.reason}, so none is uploaded; --skip-failed publishes those that did")
                    return result

        with result.step("publish") as step:
            if not passed:
                step.skip("no wheel was given")
                return result
            try:
                done = _publish_passed(list(passed), github, publication, rolling=rolling, draft=draft, dry_run=dry_run)
            except AccessDeniedError as error:
                raise MachineError(f"{error}; the token needs `contents: write` on {github.repository}") from None
            for local, outcome in done.items():
                outcome.reason = passed[local]
                publication.wheels.append(outcome)
            result.publication = publication
            step.reason = _summarise(publication)
            if dry_run:
                step.skip(f"this is a dry run, which would have ended with {step.reason}")
    return result


def _validate(tag: str, reports: Sequence[str], *, untested: bool, has_token: bool) -> None:
    if not tag:
        raise InputError("--tag must name the tag of the release")
    require_tag_name(tag)
    if reports and untested:
        raise InputError("give --reports or --untested, not both")
    if not reports and not untested:
        raise InputError(
            "only wheels that passed are published; give --reports with the JSON reports of `cuwheel ship`, of"
            " `cuwheel smoke` or of a matrix's jobs, or else give --untested"
        )
    if not has_token:
        raise InputError("there is no token; set GH_TOKEN or GITHUB_TOKEN to one that may write the repository")


def _select_passed(wheels: Sequence[LocalWheel], proof: Proof, publication: Publication) -> dict[LocalWheel, str]:
    """Return the wheels that passed, each with what shows that. Add the others to the publication, as withheld."""
    passed = {}
    for local in wheels:
        file = local.wheel
        verdict = proof.judge(file.name, file.sha256)
        if verdict.passed:
            passed[local] = verdict.reason
        else:
            publication.wheels.append(
                PublishedWheel(str(file.path), file.sha256, UploadStatus.WITHHELD, verdict.reason)
            )
    return passed


def _publish_passed(
    wheels: Sequence[LocalWheel],
    github: GitHubReleases,
    publication: Publication,
    *,
    rolling: bool,
    draft: bool,
    dry_run: bool,
) -> dict[LocalWheel, PublishedWheel]:
    """Make the release hold the wheels, and return what became of each. All that can be refused is refused first."""
    tag = publication.tag
    release = github.find_published(tag) or github.find_draft(tag)
    # GitHub would make a mistyped tag at the head of the default branch. A rolling tag names no version, so it may.
    if release is None and not rolling and not github.has_tag(tag):
        raise InputError(f"{github.repository} has no tag {tag} that the token can see; push the tag first")
    contents = ReleaseContents.of(github.list_assets(release) if release else [])
    planned = changes.plan_changes(wheels, contents.by_name, github.read_sha256)
    uploads = [upload for change in planned for upload in change.uploads]

    if release and release.is_immutable and uploads:
        raise StepError(
            f"the release {tag} is immutable, so {count_with_noun(len(uploads), 'file')} cannot be put into it."
            " Publish under a new tag, and let cuwheel make that release, or leave it a draft until its wheels are in"
        )
    if release and not release.is_draft and not rolling:
        changes.refuse_replacements(planned, tag)
    changes.refuse_too_many_assets(uploads, asset_count=len(contents.by_name), tag=tag)
    changes.refuse_too_many_requests(uploads, github.read_rate_limit())

    if not dry_run:
        is_prerelease = rolling or all(parse_name(local.wheel.name).version.is_prerelease for local in wheels)
        release = release or _create_draft(tag, github, prerelease=is_prerelease)
        if not release.is_immutable:
            transfer.tidy_up(contents, github)
        for upload in uploads:
            transfer.carry_out(upload, release, github)
        if release.is_draft and not draft:
            _require_all_in(release, wheels, github)
            release = github.publish_draft(release)

    urls = {}
    if release:
        publication.url = release.url
        publication.is_draft = release.is_draft
    if release and not release.is_draft:  # a draft's files have other addresses
        urls = {asset.name: asset.url for asset in github.list_assets(release)}
    return {change.local: _describe(change, urls) for change in planned}


def _create_draft(tag: str, github: GitHubReleases, *, prerelease: bool) -> Release:
    """Return a new draft. If two runs make one at once, both go on with the older."""
    created = github.create_draft(tag, prerelease=prerelease)
    oldest = github.find_draft(tag) or created
    if oldest.id != created.id:
        github.delete_draft(created)
    return oldest


def _require_all_in(release: Release, wheels: Sequence[LocalWheel], github: GitHubReleases) -> None:
    """Raise unless a draft has every file. Another run may have changed it, and publishing may be for ever."""
    names = {asset.name.lower() for asset in github.list_assets(release) if asset.is_uploaded}
    for local in wheels:
        for file in (local.wheel, local.metadata):
            if file.name.lower() not in names:
                raise MachineError(f"the draft {release.tag} has lost {file.name}, so it stays a draft; run this again")


def _describe(change: WheelChange, urls_by_name: dict[str, str]) -> PublishedWheel:
    file = change.local.wheel
    return PublishedWheel(str(file.path), file.sha256, change.status, url=urls_by_name.get(file.name, ""))


def _summarise(publication: Publication) -> str:
    """Return a line such as `2 uploaded, 1 kept in the release v1.0 of acme/demo`."""
    counts = Counter(wheel.status for wheel in publication.wheels)
    tally = ", ".join(f"{counts[status]} {status}" for status in UploadStatus if counts[status])
    kind = "draft" if publication.is_draft else "release"
    return f"{tally} in the {kind} {publication.tag} of {publication.repository}"
