"""The source `local`: CUDA that is on this machine already, as a toolkit, a pip or conda environment, or archives.

An artifact is one component's archive, or its installed files. Its `cuda` is the release or the major that it is for.

A component is one part of the toolkit, such as nvcc or cublas. A `ToolkitOffer` is the artifacts for the wanted
components in one CUDA release. Its `known` lists every component here, and its `also` the wanted static libraries that
have no artifact of their own, since they lie in another component's.

An artifact's `members` are its installed files. An archive has none, and lies at its `location`.

A locked file that no folder has is a MachineError: this machine is at fault, and not the lock.
"""

import os
import shutil
import sys
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cuwheel.catalog import components
from cuwheel.catalog.components import STATIC_SUFFIX, WantedComponents
from cuwheel.catalog.versions import major_minor, version_starts_with, version_tuple
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact, ToolkitOffer
from cuwheel.errors import InputError, MachineError
from cuwheel.storage.files import sha256_of
from cuwheel.toolkit import unpacking
from cuwheel.toolkit.sources.base import ComponentSource, NoCudaReleaseError, newest_first
from cuwheel.toolkit.sources.folder_scan import FolderContents, scan_folder

_ROOT_VARIABLES = ("CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX")


class LocalSource(ComponentSource):
    """The folders that --local and --mirror name or, without --local, also those where CUDA is usually installed."""

    name = ToolkitSource.LOCAL

    def list_releases(self) -> list[str]:
        """Return the releases of the compilers in all folders, newest first."""
        releases = []
        for folder in self._folders:
            releases += folder.compiler_releases
        return newest_first(releases)

    def make_offer(self, version_prefix: str, wanted: WantedComponents) -> ToolkitOffer:
        """Offer the compiler of the first folder that has a matching one, and libraries from any folder.

        Without such a compiler, libraries are still offered, to go with another source's.
        """
        compiler_folder, release = self._find_compiler(version_prefix)
        if compiler_folder is None and ("nvcc" in wanted.names or not version_prefix):
            raise NoCudaReleaseError(f"it has {self._describe_compilers()}")

        artifacts = []
        for name in wanted.names:
            artifacts += self._find_component(name, release, wanted, compiler_folder)
        static_names = {
            f"{artifact.component}{STATIC_SUFFIX}" for artifact in artifacts if _has_static_libraries(artifact)
        }
        return ToolkitOffer(
            release,
            tuple(_add_hash(artifact) for artifact in artifacts),
            known=tuple(artifact.component for artifact in self._list_all_artifacts()),
            also=tuple(static_names & set(wanted.names)),
        )

    def locate(self, artifact: Artifact) -> Artifact:
        """Return the artifact in any of the folders that has the name and hash from a lock file."""
        for candidate in self._list_all_artifacts():
            if candidate.file == artifact.file:
                hashed = _add_hash(candidate)
                if hashed.sha256 == artifact.sha256:
                    return hashed
        raise MachineError(f"no local folder has {artifact.package} {artifact.version} as it was locked")

    @cached_property
    def _folders(self) -> list[FolderContents]:
        """Return what each folder that has something of CUDA's holds, in the order that they are searched."""
        options = self.store.options
        for path in options.local:
            if not os.path.isdir(path):
                raise InputError(f"--local {path}: there is no such folder")
        paths = [*options.local, options.mirror]
        if not options.local:
            paths += _list_usual_folders()
        distinct = dict.fromkeys(Path(path).resolve() for path in paths if path and os.path.isdir(path))
        scanned = [scan_folder(path, self.target) for path in distinct]
        return [folder for folder in scanned if folder.artifacts]

    def _list_all_artifacts(self) -> list[Artifact]:
        artifacts = []
        for folder in self._folders:
            artifacts += folder.artifacts
        return artifacts

    def _find_compiler(self, version_prefix: str) -> tuple[FolderContents | None, str]:
        """Return the first folder with a matching compiler and its release, or else None and the prefix."""
        for folder in self._folders:
            releases = newest_first(folder.compiler_releases, version_prefix)
            if releases:
                return folder, releases[0]
        return None, version_prefix

    def _describe_compilers(self) -> str:
        """Return words such as `12.6 in /usr/local/cuda`."""
        descriptions = []
        for folder in self._folders:
            descriptions += [f"{release} in {folder.path}" for release in folder.compiler_releases]
        return ", ".join(descriptions) or "no compiler in the places that were searched"

    def _find_component(
        self, name: str, release: str, wanted: WantedComponents, compiler_folder: FolderContents | None
    ) -> list[Artifact]:
        """Return a component's artifacts from the first folder that has it, starting with the compiler's."""
        if compiler_folder and name in components.compiler_components():
            # A part of the compiler is taken even from another release, so that a later error can name the mismatch.
            return _keep_nearest_version(_list_allowed(compiler_folder, name, wanted), release)
        folders = self._folders
        if compiler_folder:
            folders = [compiler_folder, *folders]
        for folder in folders:
            suitable = [artifact for artifact in _list_allowed(folder, name, wanted) if _suits(artifact, release)]
            if suitable:
                return _keep_nearest_version(suitable, release)
        return []


def _list_usual_folders() -> list[str]:
    """Return the folders where CUDA may be installed, the likeliest first. Some are empty strings, or do not exist."""
    folders = [os.environ.get(name, "") for name in _ROOT_VARIABLES]
    nvcc = shutil.which("nvcc")
    if nvcc:
        folders.append(str(Path(nvcc).resolve().parent.parent))
    folders += [sys.prefix, sys.base_prefix]

    program_files = Path(os.environ.get("PROGRAMFILES", "/nonexistent"))
    installer_roots = [
        *Path("/usr/local").glob("cuda*"),
        *Path("/opt").glob("cuda*"),
        *program_files.glob("NVIDIA GPU Computing Toolkit/CUDA/v*"),
    ]
    return folders + [str(root) for root in sorted(installer_roots)]


def _list_allowed(folder: FolderContents, name: str, wanted: WantedComponents) -> list[Artifact]:
    """Return a folder's artifacts of one component, in the versions that the user's pin allows."""
    of_component = [artifact for artifact in folder.artifacts if artifact.component == name]
    return [artifact for artifact in of_component if wanted.allows(name, artifact.version)]


def _suits(artifact: Artifact, release: str) -> bool:
    """Return whether an artifact can go with a release.

    A part of the compiler must be of the same minor. For a library, or the C++ headers CCCL, the same major is enough.
    """
    if not artifact.cuda:
        return True
    if artifact.component in components.compiler_components() and artifact.component != "cccl":
        return version_starts_with(artifact.cuda, major_minor(release))
    return version_starts_with(artifact.cuda, str(version_tuple(release)[0]))


def _keep_nearest_version(artifacts: list[Artifact], release: str) -> list[Artifact]:
    """Return a component's artifacts in the version nearest to a release. Conda splits a component into several."""
    if not artifacts:
        return []
    minor = major_minor(release)
    major = str(version_tuple(release)[0])

    def nearness(artifact: Artifact) -> tuple[bool, bool, tuple[int, ...]]:
        return artifact.cuda == minor, artifact.cuda[:2] == major, version_tuple(artifact.version)

    nearest = max(artifacts, key=nearness)
    return [artifact for artifact in artifacts if artifact.version == nearest.version and artifact.cuda == nearest.cuda]


def _has_static_libraries(artifact: Artifact) -> bool:
    return any("_static" in member for member in artifact.members)


def _add_hash(artifact: Artifact) -> Artifact:
    """Return an artifact with its SHA-256, which is computed now unless a manifest gave it."""
    if artifact.sha256:
        return artifact
    if artifact.members:
        return replace(artifact, sha256=unpacking.hash_installed_files(artifact.members))
    return replace(artifact, sha256=sha256_of(Path(artifact.location)))
