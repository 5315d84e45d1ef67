"""Turn chosen files into an installed CUDA toolkit. This is safe if several processes do it at once, or are killed.

An artifact is one file to install, and an offer is a toolkit's list of them. Each artifact is unpacked once, into a
part: a folder of the cache that is named after its SHA-256. A toolkit's tree is then assembled from its parts.
An artifact with `members` is no archive, but a set of files that are installed on this machine already.

A "lock file" is the user's record of an offer, with hashes. Every other lock here keeps processes apart.

A component is one part of the CUDA toolkit, such as cublas.
"""

import json
import logging
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.deps.store import WheelStore
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import MachineError
from cuwheel.remote.download import DownloadProgress, DownloadSource, download, hash_mismatch_error
from cuwheel.remote.urls import local_path
from cuwheel.storage import inventory, toolkit_cache
from cuwheel.storage.cache import make_cache_key
from cuwheel.storage.files import long_path, remove_tree, rename, sha256_of
from cuwheel.storage.locks import hold_lock
from cuwheel.storage.toolkit_cache import InstalledToolkit, ToolkitCache
from cuwheel.toolkit import tree_assembly, unpacking
from cuwheel.util import serialize
from cuwheel.util.text import count_with_noun
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
_DISK_PER_ARCHIVE_BYTE = 4  # an estimate, for the archive and what it unpacks to
_ID_LENGTH = 8  # hexadecimal digits in the name of a toolkit's folder

Locator = Callable[[Artifact], Artifact]  # returns the artifact with its `location` filled in


@dataclass
class Fetcher:
    """A downloader that unpacks artifacts into the cache, and assembles one platform's toolkits from them."""

    cache: ToolkitCache
    target: Target
    store: WheelStore  # for its HTTP client, which is made only if something is remote
    downloaded_bytes: int = 0

    def install(self, offer: ToolkitOffer, locate: Locator | None = None) -> InstalledToolkit:
        """Make an offer's toolkit in the cache, unless it is there already.

        A lock file holds no URLs, so its artifacts need `locate`. It is called only for artifacts not yet unpacked.
        """
        with hold_lock(self.cache.prune_lock, shared=True):  # keeps `toolkit prune` from deleting parts meanwhile
            artifacts = self._unpack_missing(offer.artifacts, locate)
            record = InstalledToolkit(
                version=offer.version,
                root="",  # not stored, so that the tree can be moved
                source=_join_sources(artifacts),
                components=offer.components,
                parts=tuple(artifact.sha256 for artifact in artifacts),
                layout=self.cache.layout_version,  # tells trees apart that were assembled by older rules
            )
            root = self.cache.platform_folder / _folder_name(record)

            def assemble(tree: Path) -> None:
                parts = [self._part_folder(artifact) for artifact in artifacts]
                tree_assembly.assemble_tree(parts, tree, self.target)
                (tree / toolkit_cache.RECORD_NAME).write_text(json.dumps(serialize.dump(record), indent=2), "utf-8")

            self._make_folder_once(
                root,
                partial_name=f"{self.cache.platform}-{root.name}",
                is_whole=lambda: toolkit_cache.is_whole(root),
                fill=assemble,
            )
            return replace(record, root=str(root))

    def add_hashes_and_sizes(self, offer: ToolkitOffer) -> ToolkitOffer:
        """Return the offer with a hash and a size for each artifact, for a lock file. Download those without a hash."""
        hashed = [artifact for artifact in offer.artifacts if artifact.sha256]
        unhashed = [artifact for artifact in offer.artifacts if not artifact.sha256]
        with hold_lock(self.cache.prune_lock, shared=True):
            newly_hashed = self._unpack_missing(unhashed, locate=None)
        artifacts = in_parallel(self._add_size, [*newly_hashed, *hashed])
        return replace(offer, artifacts=tuple(artifacts))

    def _unpack_missing(self, artifacts: Sequence[Artifact], locate: Locator | None) -> list[Artifact]:
        """Unpack those artifacts that have no part yet. Return all of them in a fixed order, each with its hash."""

        def add_location_and_size(artifact: Artifact) -> Artifact:
            if locate:
                artifact = locate(artifact)
            return self._add_size(artifact)

        missing = [artifact for artifact in artifacts if not self._is_unpacked(artifact)]
        missing = in_parallel(add_location_and_size, missing)
        self._require_space(missing)

        downloads = [artifact for artifact in missing if not artifact.members and not local_path(artifact.location)]
        progress = DownloadProgress(sum(artifact.size for artifact in downloads))
        if downloads:
            log.info("fetching %s, %d MB", count_with_noun(len(downloads), "file"), progress.total / 1e6)
        elif missing:
            log.info("unpacking %s", count_with_noun(len(missing), "local file"))
        largest_first = sorted(missing, key=lambda artifact: -artifact.size)
        fetched = in_parallel(lambda artifact: self._fetch(artifact, progress), largest_first, stop=progress.stopped)
        self.downloaded_bytes += progress.done

        fetched_files = {artifact.file for artifact in fetched}
        cached = [artifact for artifact in artifacts if artifact.file not in fetched_files]
        return sorted([*fetched, *cached], key=lambda artifact: artifact.file)

    def _add_size(self, artifact: Artifact) -> Artifact:
        """Return an artifact with its size, which is asked of the disk or the server if the source gave none."""
        if artifact.size or artifact.members:
            return artifact
        path = local_path(artifact.location)
        if path:
            return replace(artifact, size=path.stat().st_size)
        return replace(artifact, size=self.store.client.size(artifact.location))

    def _part_folder(self, artifact: Artifact) -> Path:
        # `long_path` gives the form that Windows takes at 260 characters or more.
        return long_path(self.cache.parts_folder / artifact.sha256)

    def _is_unpacked(self, artifact: Artifact) -> bool:
        if not artifact.sha256:
            return False
        part = self._part_folder(artifact)
        # Unpacking lists the archive's symlinks in that file. An "inventory" lists every file of a finished folder.
        return (part / unpacking.LINKS_FILE).is_file() and inventory.is_intact(part)

    def _require_space(self, artifacts: list[Artifact]) -> None:
        """Raise MachineError if the cache's disk seems too full for these artifacts."""
        needed = 0
        for artifact in artifacts:
            if artifact.members:
                needed += artifact.size
            else:
                needed += artifact.size * _DISK_PER_ARCHIVE_BYTE
        folder = self.cache.toolkits_folder
        free = shutil.disk_usage(folder).free
        if needed > free:
            raise MachineError(
                f"the toolkit needs about {needed / 1e6:.0f} MB, and {folder} has {free / 1e6:.0f} MB free;"
                " run cuwheel cache prune, or choose another --cache-dir"
            )

    def _fetch(self, artifact: Artifact, progress: DownloadProgress) -> Artifact:
        """Download an artifact if it is remote, verify it and unpack it. Return it with its hash."""
        name = artifact.sha256 or make_cache_key(artifact.file)
        download_path = long_path(self.cache.partial_folder / f"{name}.download")
        with hold_lock(download_path.with_suffix(".download.lock")):
            if self._is_unpacked(artifact):  # another process was first
                return artifact
            archive, sha256 = self._obtain_archive(artifact, download_path, progress)
            if artifact.sha256 and sha256 != artifact.sha256:
                raise hash_mismatch_error(artifact.filename, sha256, artifact.sha256)
            verified = replace(artifact, sha256=sha256)
            self._make_folder_once(
                self._part_folder(verified),
                partial_name=sha256,
                is_whole=lambda: self._is_unpacked(verified),
                fill=lambda folder: unpacking.unpack_artifact(verified, archive, folder),
            )
            download_path.unlink(missing_ok=True)
        return verified

    def _obtain_archive(self, artifact: Artifact, download_path: Path, progress: DownloadProgress) -> tuple[Path, str]:
        """Return an artifact's archive on this machine, and the SHA-256 that it really has."""
        if artifact.members:
            return Path(), artifact.sha256  # there is no archive, and the source has just hashed the files
        path = local_path(artifact.location)
        if path:
            return path, sha256_of(path)
        remote = DownloadSource(artifact.filename, artifact.location, artifact.sha256, artifact.size)
        return download_path, download(remote, download_path, self.store.client, progress)

    def _make_folder_once(
        self, folder: Path, partial_name: str, is_whole: Callable[[], bool], fill: Callable[[Path], None]
    ) -> None:
        """Unless `folder` is whole, have `fill` make it under a temporary name, and rename it into place."""
        partial = long_path(self.cache.partial_folder / partial_name)
        with hold_lock(partial.with_name(f"{partial_name}.lock")):
            if is_whole():
                return
            remove_tree(partial)  # what a killed process left
            remove_tree(folder)
            try:
                fill(partial)
                inventory.record(partial)
                folder.parent.mkdir(parents=True, exist_ok=True)
                rename(partial, folder)
            finally:
                remove_tree(partial)


def _join_sources(artifacts: Sequence[Artifact]) -> str:
    """Return the artifacts' sources as a list such as `local,pypi`, with the compiler's first."""
    nvcc_first = sorted(artifacts, key=lambda artifact: artifact.component != "nvcc")
    return ",".join(dict.fromkeys(artifact.source for artifact in nvcc_first))


def _folder_name(record: InstalledToolkit) -> str:
    """Return a name such as `12.6.3-1a2b3c4d`, which is the same whenever the toolkit's content is."""
    identity = serialize.dump(record)
    if record.layout == 0:
        del identity["layout"]  # so that toolkits from before this field keep their names
    return f"{record.version}-{make_cache_key(identity)[:_ID_LENGTH]}"
