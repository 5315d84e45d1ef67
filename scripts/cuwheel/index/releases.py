"""Read the wheels of a GitHub Release for an index, without downloading them.

GitHub calls a release's files assets, and its API gives their hashes. A wheel's metadata takes a few range requests. A
`WheelToAdd` is a wheel that is to be listed, and `IndexContents` is the index's list of wheels.
"""

import hashlib
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import BinaryIO

from cuwheel.deps.remote_wheel import UNREADABLE_ZIP_ERRORS
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.index.contents import IndexContents
from cuwheel.index.reading import WheelToAdd, describe_wheel, read_local_wheel
from cuwheel.listed.manifest import ListedWheel, require_name_safe_as_path
from cuwheel.remote.download import DownloadProgress, DownloadSource, download
from cuwheel.remote.github_releases import Asset, GitHubReleases
from cuwheel.remote.http import ServerError
from cuwheel.remote.remote_file import NoByteRangesError, RemoteFile, WrongByteRangeError
from cuwheel.wheel import listing as listings
from cuwheel.wheel import zip_directory
from cuwheel.wheel.archive import refuse_oversized_member

log = logging.getLogger(__name__)


@dataclass
class ReleaseWheels:
    """The wheels that one release has now."""

    name: str  # as OWNER/REPO@TAG
    additions: list[WheelToAdd] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # about the wheels that were left out


@dataclass(frozen=True)
class ReleaseReader:
    """Reads releases, and asks for nothing that the index or a wheel on this machine already tells."""

    github: GitHubReleases
    store: WheelStore  # it has the HTTP client and the scratch space
    contents: IndexContents
    local_by_hash: Mapping[str, WheelToAdd]

    def read(self, tag: str) -> ReleaseWheels:
        """Return the wheels of a tag's release."""
        release = self.github.find_published(tag)
        if release is None:
            raise InputError(f"{self.github.repository} has no published release {tag}; users cannot download a draft")
        assets = {asset.name: asset for asset in self.github.list_assets(release) if asset.is_uploaded}
        found = ReleaseWheels(f"{self.github.repository.lower()}@{tag}")
        for name, asset in assets.items():
            if not name.endswith(".whl"):
                continue
            try:
                addition = self._read_wheel(asset, assets.get(f"{name}.metadata"))
            except InputError as error:  # the release may be past changing, so one bad file must not block the rest
                found.warnings.append(f"a file of the release {tag} is left out: {error}")
                continue
            wheel = replace(addition.wheel, url=asset.url, release=found.name, asset_id=asset.id)
            found.additions.append(replace(addition, wheel=wheel))
        return found

    def _read_wheel(self, asset: Asset, metadata_asset: Asset | None) -> WheelToAdd:
        """Read one wheel. Its metadata is advertised only if the file beside it is that very metadata."""
        require_name_safe_as_path(asset.name)
        local = self.local_by_hash.get(asset.sha256 or "")
        if local and local.wheel.filename == asset.name:
            addition = local
        elif listed := self._find_unchanged(asset, metadata_asset):
            return WheelToAdd(listed)
        else:
            addition = self._read_from_server(asset)

        metadata_sha256 = hashlib.sha256(addition.metadata).hexdigest()
        if metadata_asset is None or self.github.read_sha256(metadata_asset) != metadata_sha256:
            metadata_sha256 = ""
        return replace(addition, wheel=replace(addition.wheel, metadata_sha256=metadata_sha256))

    def _find_unchanged(self, asset: Asset, metadata_asset: Asset | None) -> ListedWheel | None:
        """Return a wheel's record if it still holds. An asset's content never changes; a new upload gets a new id."""
        listed = self.contents.find(asset.name)
        if listed is None or (listed.url, listed.asset_id) != (asset.url, asset.id):
            return None
        if metadata_asset is None:
            return replace(listed, metadata_sha256="")
        if listed.metadata_sha256 and metadata_asset.sha256 in (None, listed.metadata_sha256):
            return listed
        return None

    def _read_from_server(self, asset: Asset) -> WheelToAdd:
        """Read a wheel by range requests. Download it only if GitHub gives no hash, or the requests do not work."""
        if asset.sha256:
            log.info("reading the metadata of %s", asset.name)
            try:
                # GitHub's storage takes no range that counts from the end, so the size is given.
                return _read_zip(RemoteFile(self.store.client, asset.url, size=asset.size), asset)
            except (NoByteRangesError, WrongByteRangeError, *UNREADABLE_ZIP_ERRORS):
                log.info("that did not work")
        log.info("downloading %s", asset.name)
        with self.store.cache.scratch() as folder:
            path = folder / asset.name
            source = DownloadSource(asset.name, asset.url, asset.sha256 or "", asset.size)
            download(source, path, self.store.client, DownloadProgress())
            if path.stat().st_size != asset.size:
                raise ServerError(f"the server sent another file for {asset.name}")
            return replace(read_local_wheel(path, self.store), source=None)


def _read_zip(file: BinaryIO, asset: Asset) -> WheelToAdd:
    assert asset.sha256 is not None
    with zip_directory.open_zip(file, asset.name) as archive:
        members = zip_directory.index(archive, asset.name)

        def read_member(name: str) -> bytes:
            refuse_oversized_member(members[name], asset.name)
            return archive.read(members[name])

        listing = listings.read(asset.name, members, read_member)
        return describe_wheel(listing, read_member, sha256=asset.sha256, size=asset.size)
