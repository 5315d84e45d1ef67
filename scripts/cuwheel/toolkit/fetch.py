"""Turn chosen files into an installed toolkit. Any number of processes may do so at once, and be killed."""

import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import MachineError
from cuwheel.remote.download import Progress, Remote, download, mismatch
from cuwheel.remote.http import Client
from cuwheel.remote.urls import local_path
from cuwheel.storage import inventory
from cuwheel.storage.cache import digest
from cuwheel.storage.files import locked, long, remove_tree, rename
from cuwheel.toolkit import cache, layout, unpack
from cuwheel.toolkit.cache import Installed, ToolkitCache
from cuwheel.util import serialize
from cuwheel.util.text import counted
from cuwheel.util.threads import in_parallel
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
_GROWTH = 4  # an estimate: an archive and what it unpacks to, over its size


@dataclass
class Fetcher:
    shelf: ToolkitCache
    target: Target
    client: Callable[[], Client]
    downloaded: int = 0  # bytes

    def install(self, offer: Offer, locate: Callable[[Artifact], Artifact] = lambda artifact: artifact) -> Installed:
        """`locate` gives a locked file its address. It is asked only about those that are not in the cache."""
        with locked(self.shelf.top / "prune.lock", shared=True):
            artifacts = self.parts(offer, locate)
            hashes = tuple(one.sha256 for one in artifacts)
            source = ",".join(
                dict.fromkeys(one.source for one in sorted(artifacts, key=lambda one: one.component != "nvcc"))
            )
            record = Installed(offer.version, "", source, offer.components, hashes, self.shelf.layout)
            identity = {key: value for key, value in serialize.dump(record).items() if (key, value) != ("layout", 0)}
            root = self.shelf.folder / f"{offer.version}-{digest(identity)[:8]}"

            def assemble(tree: Path) -> None:
                layout.assemble([self._part(one) for one in artifacts], tree, self.target)
                (tree / cache.MANIFEST).write_text(json.dumps(serialize.dump(record), indent=2), "utf-8")

            self._once(root, f"{self.shelf.platform}-{root.name}", lambda: cache.is_whole(root), assemble)
            return replace(record, root=str(root))

    def parts(self, offer: Offer, locate: Callable[[Artifact], Artifact]) -> list[Artifact]:
        """Unpack what is not unpacked yet. Returns the artifacts in a fixed order, each with its hash."""
        lacking = in_parallel(
            lambda one: self.sized(locate(one)), [one for one in offer.artifacts if not self._has(one)]
        )
        self._require_space(lacking)
        remote = [one for one in lacking if not one.members and not local_path(one.location)]
        progress = Progress(sum(one.size for one in remote))
        if remote:
            log.info("fetching %s, %d MB", counted(len(remote), "file"), progress.total / 1e6)
        elif lacking:
            log.info("unpacking %s", counted(len(lacking), "local file"))
        largest_first = sorted(lacking, key=lambda one: -one.size)
        done = in_parallel(lambda one: self._unpack(one, progress), largest_first, stop=progress.stopped)
        self.downloaded += progress.done
        return sorted(
            [*done, *(one for one in offer.artifacts if one.file not in {d.file for d in done})],
            key=lambda one: one.file,
        )

    def sized(self, artifact: Artifact) -> Artifact:
        if artifact.size or artifact.members:
            return artifact
        path = local_path(artifact.location)
        return replace(artifact, size=path.stat().st_size if path else self.client().size(artifact.location))

    def _part(self, artifact: Artifact) -> Path:
        return long(self.shelf.top / "parts" / artifact.sha256)

    def _has(self, artifact: Artifact) -> bool:
        part = self._part(artifact)
        return bool(artifact.sha256) and (part / unpack.LINKS).is_file() and inventory.is_whole(part)

    def _require_space(self, artifacts: list[Artifact]) -> None:
        needed, free = (
            sum(one.size * (1 if one.members else _GROWTH) for one in artifacts),
            shutil.disk_usage(self.shelf.top).free,
        )
        if needed > free:
            raise MachineError(
                f"the toolkit needs about {needed / 1e6:.0f} MB, and {self.shelf.top} has {free / 1e6:.0f} MB free;"
                " run cuwheel toolkit prune, or choose another --cache-dir"
            )

    def _unpack(self, artifact: Artifact, progress: Progress) -> Artifact:
        name = artifact.sha256 or digest(artifact.file)
        saved = long(self.shelf.top / "partial" / f"{name}.download")
        with locked(saved.with_suffix(".download.lock")):
            if self._has(artifact):  # another process was first
                return artifact
            archive = Path() if artifact.members else local_path(artifact.location)
            if archive is None:
                remote = Remote(artifact.filename, artifact.location, artifact.sha256, artifact.size)
                actual, archive = download(remote, saved, self.client(), progress), saved
            else:
                actual = (
                    artifact.sha256 if artifact.members else unpack.hash_of(replace(artifact, location=str(archive)))
                )
            if actual != (artifact.sha256 or actual):
                raise mismatch(artifact.filename, actual, artifact.sha256)
            artifact = replace(artifact, sha256=actual)
            self._once(
                self._part(artifact),
                actual,
                lambda: self._has(artifact),
                lambda tree: unpack.unpack(artifact, archive, tree),
            )
            saved.unlink(missing_ok=True)
        return artifact

    def _once(self, folder: Path, name: str, is_whole: Callable[[], bool], make: Callable[[Path], None]) -> None:
        """Make a folder under another name and rename it. What a killed process left is cleared first."""
        tree = long(self.shelf.top / "partial" / name)
        with locked(tree.with_name(f"{name}.lock")):
            if is_whole():
                return
            for leftover in (tree, folder):
                remove_tree(leftover)
            try:
                make(tree)
                inventory.record(tree)
                folder.parent.mkdir(parents=True, exist_ok=True)
                rename(tree, folder)
            finally:
                remove_tree(tree)
