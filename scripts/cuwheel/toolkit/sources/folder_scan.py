"""Find out which CUDA components a folder holds, be it a conda or pip environment, a toolkit or a set of archives.

A component is one part of the toolkit, such as cublas. Each becomes an `Artifact`, which describes either an archive or
installed files. For installed files it has `members`: the path on this machine of each file, by the name that the file
would have in an archive. "Redist" archives and their JSON manifests are those of NVIDIA's download server.

An artifact's `cuda` is the CUDA that it is for, such as 12.6, or only 12, or empty if that is unknown. A `Target` is
the platform that the toolkit is for. Its `rank` of a wheel is None if the wheel cannot be installed there.
"""

import contextlib
import importlib.metadata
import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from cuwheel.catalog import components, libraries
from cuwheel.catalog.versions import version_starts_with
from cuwheel.config.choices import ToolkitSource
from cuwheel.deps.toolkit_files import Artifact
from cuwheel.errors import CuwheelError
from cuwheel.toolkit.sources import installer_tree
from cuwheel.toolkit.sources.base import infer_cuda_release
from cuwheel.toolkit.sources.conda_forge import is_cuda_package
from cuwheel.toolkit.sources.nvidia_redist import nvidia_platforms
from cuwheel.toolkit.sources.redist_manifest import MANIFEST_NAME, parse_manifest
from cuwheel.wheel.target import Target

_REDIST_ARCHIVE_NAME = re.compile(
    r"(?P<package>\w+)-(?P<platform>[a-z]+-\w+)-(?P<version>[\d.]+)"
    r"(_cuda(?P<major>\d+)[\d.]*)?-archive\.(tar\.[gx]z|zip)"
)
_WHEEL_NAME = re.compile(r"(?P<package>(nvidia|cutensor)_\w+)-(?P<version>[\d.]+)-.*\.whl")
_CONDA_PACKAGE_NAME = re.compile(
    r"(?P<package>(cuda-|lib(cu|n[pv])|cudnn|nccl|cutensor|cusparselt)[\w-]*)"
    r"-(?P<version>[\d.]+)-\w+\.(conda|tar\.bz2)"
)
_CUDA_MAJOR_IN_DEPENDS = re.compile(r"cuda-version\W+(\d+)")
_ARCHIVE_SEARCH_LEVELS = 4  # the folder itself, and three below it


@dataclass(frozen=True)
class FolderContents:
    """The CUDA components that one folder holds."""

    path: Path
    artifacts: list[Artifact]
    full_release: str = ""  # with its patch number, as in 12.6.3, if the folder says

    @property
    def compiler_releases(self) -> list[str]:
        """Return the release of each compiler in the folder, with its patch number if that is known."""
        releases = []
        for minor in {artifact.cuda for artifact in self.artifacts if artifact.component == "nvcc"}:
            if version_starts_with(self.full_release, minor):
                releases.append(self.full_release)
            else:
                releases.append(minor)
        return sorted(releases)


def scan_folder(folder: Path, target: Target) -> FolderContents:
    """Return what a folder holds for a platform. Installed files are taken to be for this machine."""
    native = Target.from_options()
    if target.system == native.system and target.machine == native.machine:
        if (folder / "conda-meta").is_dir():
            return FolderContents(folder, [*_find_conda_packages(folder), *_find_pip_packages(folder)])
        if (folder / "nvvm").is_dir() or (folder / "version.json").is_file():
            artifacts, full_release = installer_tree.split_into_components(folder)
            return FolderContents(folder, artifacts, full_release)
        pip_packages = list(_find_pip_packages(folder))
        if pip_packages:
            return FolderContents(folder, pip_packages)
    if (folder / "bin").is_dir():  # an installation, which is no place for archives and may be large
        return FolderContents(folder, [])
    return FolderContents(folder, list(_find_archives(folder, target)))


def _find_pip_packages(folder: Path) -> Iterator[Artifact]:
    """Yield NVIDIA's packages in an environment, or in a folder that is itself a site-packages."""
    sites = [folder, *folder.glob("lib*/python*/site-packages"), folder / "Lib" / "site-packages"]
    distinct_sites = list(dict.fromkeys(str(site.resolve()) for site in sites))
    for distribution in importlib.metadata.distributions(path=distinct_sites):
        name = canonicalize_name(distribution.metadata["Name"] or "")
        if not name.startswith(("nvidia-", "cutensor")) or _is_incomplete_wheel(name):
            continue
        members = {}
        for file in distribution.files or ():
            path = str(distribution.locate_file(file))
            if ".." not in file.parts and os.path.isfile(path):
                members[str(file)] = path
        if any("/include/" in member or "/bin/" in member or "/lib/" in member for member in members):
            cuda_major = str(libraries.labelled_major(name) or "")  # the 12 of nvidia-cublas-cu12
            yield _make_installed_artifact(name, distribution.version, f"{name}.whl", members, cuda_major)


def _is_incomplete_wheel(package: str) -> bool:
    """Return whether a package is a part of the compiler from before CUDA 13, which lacks nvcc and static libraries.

    Such a package has a CUDA major in its name, as nvidia-cuda-nvcc-cu12 does.
    """
    return (
        bool(libraries.labelled_major(package))
        and components.canonical_component(package) in components.compiler_components()
    )


def _find_conda_packages(prefix: Path) -> Iterator[Artifact]:
    """Yield CUDA's packages in a conda environment. A damaged record is passed over."""
    for record_path in sorted(prefix.glob("conda-meta/*.json")):
        with contextlib.suppress(ValueError, KeyError, TypeError):
            record = json.loads(record_path.read_bytes())
            if not is_cuda_package(record["name"], record["depends"]):
                continue
            members = {name: str(prefix / name) for name in record["files"] if os.path.lexists(prefix / name)}
            if any(name.startswith("etc/conda") for name in members):  # such a package only sets conda's variables
                continue
            match = _CUDA_MAJOR_IN_DEPENDS.search(" ".join(record["depends"]))
            cuda_major = match[1] if match else ""
            file = f"{record_path.stem}.conda"
            yield _make_installed_artifact(record["name"], record["version"], file, members, cuda_major)


def _make_installed_artifact(
    package: str, version: str, file: str, members: dict[str, str], cuda_major: str
) -> Artifact:
    """Describe an installed package. `cuda_major` counts only if the version does not tell which CUDA it is for."""
    component = components.canonical_component(package)
    return Artifact(
        component=component,
        source=ToolkitSource.LOCAL,
        package=package,
        version=version,
        file=file,
        cuda=infer_cuda_release(component, version) or cuda_major,
        size=sum(os.lstat(path).st_size for path in members.values()),
        members=members,
    )


def _find_archives(folder: Path, target: Target) -> Iterator[Artifact]:
    """Yield NVIDIA's archives, wheels and conda packages for a platform, with the hashes of any manifest among them."""
    paths = []
    for depth in range(_ARCHIVE_SEARCH_LEVELS):
        pattern = "*/" * depth + "*.*"
        paths += [path for path in sorted(folder.glob(pattern)) if path.is_file()]
    hashes = _read_manifest_hashes(paths)

    for path in paths:
        name_fields = _parse_archive_name(path.name)
        if name_fields is None or not _is_for_target(path, name_fields.get("platform"), target):
            continue
        package = name_fields["package"]
        if path.suffix == ".whl":
            package = package.replace("_", "-")
        if _is_incomplete_wheel(package) or package == "cuda-version":
            continue
        component = components.canonical_component(package)
        version = name_fields["version"]
        cuda_major = name_fields.get("major") or libraries.labelled_major(package) or ""
        yield Artifact(
            component=component,
            source=ToolkitSource.LOCAL,
            package=package,
            version=version,
            file=path.name,
            sha256=hashes.get(path.name, ""),
            size=path.stat().st_size,
            location=str(path),
            cuda=infer_cuda_release(component, version) or str(cuda_major),
        )


def _read_manifest_hashes(paths: list[Path]) -> dict[str, str]:
    """Return the SHA-256, by file name, of each archive that a manifest among these files lists."""
    hashes = {}
    for path in paths:
        if MANIFEST_NAME.fullmatch(path.name):
            for entry in parse_manifest(path.read_bytes(), path.name):
                filename = entry.path.rpartition("/")[2]
                hashes[filename] = entry.sha256
    return hashes


def _parse_archive_name(filename: str) -> dict[str, str] | None:
    """Return a file's `package`, `version` and perhaps `platform` and `major`, or None if it is not CUDA's."""
    for pattern in (_REDIST_ARCHIVE_NAME, _WHEEL_NAME, _CONDA_PACKAGE_NAME):
        match = pattern.fullmatch(filename)
        if match:
            return match.groupdict()
    return None


def _is_for_target(archive: Path, platform_in_name: str | None, target: Target) -> bool:
    """Return whether an archive suits a platform. A conda package's name has no platform, so it passes."""
    if archive.suffix == ".whl":
        with contextlib.suppress(CuwheelError):
            return target.rank(archive.name) is not None
        return False
    return platform_in_name is None or platform_in_name in nvidia_platforms(target)
