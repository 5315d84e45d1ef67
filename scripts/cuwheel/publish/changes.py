"""Work out what must change in a release so that it holds some wheels, and refuse what cannot or must not be done.

An asset is a file of a release. A rolling release is one whose files may be replaced, such as a nightly build's. A
draft's may be too, as nobody has had them. A `LocalWheel` has two files: the wheel, and a copy of its METADATA.

A StepError says that the wheels do not fit the release. A MachineError says that GitHub's rate limit is in the way.
"""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from cuwheel.errors import MachineError, StepError
from cuwheel.publish.local_files import LocalFile, LocalWheel
from cuwheel.remote.github_api import RateLimit
from cuwheel.remote.github_releases import Asset
from cuwheel.results.publication import UploadStatus
from cuwheel.util.text import count_with_noun, list_first_few

_MOST_ASSETS = 1000
_REQUESTS_TO_REPLACE = 4  # an upload, two renames and a deletion
_OTHER_REQUESTS = 20  # to make and publish a draft, and to list the assets


@dataclass(frozen=True)
class Upload:
    """A file that the release lacks."""

    file: LocalFile
    replaces: Asset | None  # the asset that has its name now


@dataclass(frozen=True)
class WheelChange:
    """What is to be done for one wheel."""

    local: LocalWheel
    status: UploadStatus
    uploads: tuple[Upload, ...]  # the metadata comes first, so that no wheel is ever there without it

    @property
    def changes_published_wheel(self) -> bool:
        """Return whether a wheel that the release has, or its metadata, would get other bytes."""
        return self.status != UploadStatus.UPLOADED and any(upload.replaces for upload in self.uploads)


def plan_changes(
    wheels: Sequence[LocalWheel], assets_by_name: dict[str, Asset], read_sha256: Callable[[Asset], str]
) -> list[WheelChange]:
    """Compare the wheels with the release's assets, which are under their names in lower case."""

    def is_there(file: LocalFile) -> bool:
        asset = assets_by_name.get(file.name.lower())
        return asset is not None and asset.size == file.size and read_sha256(asset) == file.sha256

    changes = []
    for local in wheels:
        lacking = [file for file in (local.metadata, local.wheel) if not is_there(file)]
        status = UploadStatus.UPLOADED
        if local.wheel not in lacking:
            status = UploadStatus.KEPT
        elif local.wheel.name.lower() in assets_by_name:
            status = UploadStatus.REPLACED
        uploads = tuple(Upload(file, replaces=assets_by_name.get(file.name.lower())) for file in lacking)
        changes.append(WheelChange(local, status, uploads))
    return changes


def refuse_replacements(changes: Sequence[WheelChange], tag: str) -> None:
    """Raise if a published wheel would get other bytes. Users' lock files have its hash."""
    names = [change.local.wheel.name for change in changes if change.changes_published_wheel]
    if names:
        raise StepError(
            f"the release {tag} already has {list_first_few(names)}, with other bytes or other metadata. Nothing was"
            " uploaded. Leave those wheels out, or give them a new version; for a nightly release, give --rolling"
        )


def refuse_too_many_assets(uploads: Sequence[Upload], *, asset_count: int, tag: str) -> None:
    """Raise if the release would get more assets than GitHub allows."""
    new_count = sum(1 for upload in uploads if not upload.replaces)
    room_to_replace = 1 if new_count < len(uploads) else 0  # a new file lies beside the old one for a moment
    total = asset_count + new_count + room_to_replace
    if total > _MOST_ASSETS:
        raise StepError(
            f"the release {tag} would need {total} files, two for each wheel, and GitHub allows {_MOST_ASSETS}."
            " Nothing was uploaded. Delete files from it, or spread the wheels over several tags"
        )


def refuse_too_many_requests(uploads: Sequence[Upload], rate_limit: RateLimit | None) -> None:
    """Raise if the token's requests for this hour would run out half-way."""
    if rate_limit is None or not uploads:
        return
    needed = _OTHER_REQUESTS + sum(_REQUESTS_TO_REPLACE if upload.replaces else 1 for upload in uploads)
    if needed <= rate_limit.remaining:
        return
    minutes = max(math.ceil((rate_limit.reset_time - time.time()) / 60), 1)
    fix = f"Run it again in {count_with_noun(minutes, 'minute')}"
    if needed > rate_limit.limit:
        fix = "Publish some of the wheels with --draft and the rest an hour later, or use a token with a higher limit"
    raise MachineError(
        f"this takes about {needed} requests, and the token has {rate_limit.remaining} of {rate_limit.limit} left for"
        f" this hour. Nothing was uploaded. {fix}"
    )
