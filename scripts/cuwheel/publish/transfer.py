"""Put files into a release so that none is lost, wherever the process is killed.

GitHub cannot overwrite an asset, which is a file of a release. So a replacement is first uploaded whole, as
`NAME.cuwheel-new`. The old asset then becomes `NAME.cuwheel-old`, the new one takes NAME, and only then is the old one
deleted. The next run tidies up after a kill, and gives the name back to an old asset that has no successor.

A MachineError says that GitHub or the network failed, or that another run got in the way. No wheel is at fault.
"""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

from cuwheel.errors import MachineError
from cuwheel.publish.changes import Upload
from cuwheel.publish.local_files import LocalFile
from cuwheel.remote.github_releases import Asset, GitHubReleases, Release
from cuwheel.util.sizes import format_size

log = logging.getLogger(__name__)
_NEW_SUFFIX = ".cuwheel-new"
_OLD_SUFFIX = ".cuwheel-old"


@dataclass
class ReleaseContents:
    """A release's assets, as they will be once what earlier runs have left is tidied up."""

    by_name: dict[str, Asset] = field(default_factory=dict)  # the names are in lower case
    to_restore: list[Asset] = field(default_factory=list)  # old assets that must get their names back
    to_delete: list[Asset] = field(default_factory=list)

    @classmethod
    def of(cls, assets: Sequence[Asset]) -> "ReleaseContents":
        """Sort a release's assets into its real files and the leftovers."""
        contents = cls()
        names = {asset.name.lower() for asset in assets if asset.is_uploaded}
        for asset in assets:
            name = asset.name.lower()
            own_name = name.removesuffix(_OLD_SUFFIX)
            is_failed_upload = not asset.is_uploaded and name.endswith((".whl", ".whl.metadata"))
            is_superseded = name.endswith(_OLD_SUFFIX) and own_name in names
            if is_failed_upload or is_superseded or name.endswith(_NEW_SUFFIX):
                contents.to_delete.append(asset)
                continue
            contents.by_name[own_name] = asset
            if name.endswith(_OLD_SUFFIX):
                contents.to_restore.append(asset)
        return contents


def tidy_up(contents: ReleaseContents, github: GitHubReleases) -> None:
    """Undo what a run that was killed has left half done."""
    for asset in contents.to_delete:
        github.delete(asset)
    for asset in contents.to_restore:
        github.rename(asset, name=asset.name.removesuffix(_OLD_SUFFIX))


def carry_out(upload: Upload, release: Release, github: GitHubReleases) -> None:
    """Put a file into the release under its name."""
    file = upload.file
    log.info("uploading %s (%s)", file.name, format_size(file.size))
    if upload.replaces is None:
        _upload_as(file.name, file, release, github)
        return

    new = _upload_as(file.name + _NEW_SUFFIX, file, release, github)
    try:
        old = github.rename(upload.replaces, name=file.name + _OLD_SUFFIX)
        github.rename(new, name=file.name)
    except (MachineError, KeyboardInterrupt):
        with contextlib.suppress(MachineError):  # it fails if the new file did get the name
            github.rename(upload.replaces, name=file.name)
        raise
    github.delete(old)


def _upload_as(name: str, file: LocalFile, release: Release, github: GitHubReleases) -> Asset:
    asset = github.upload(release, file.path, name=name, sha256=file.sha256)
    if asset.name != name:
        github.delete(asset)
        raise MachineError(f"GitHub renamed {name} to {asset.name}, which installers would refuse, so it was deleted")
    # Only an asset that was found after a failed request can differ. Without a digest, its size must do.
    if asset.size != file.size or asset.sha256 not in (None, file.sha256):
        raise MachineError(f"another run has just uploaded {name} with other bytes, and that file is kept")
    return asset
