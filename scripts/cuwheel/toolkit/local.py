"""CUDA that is on this machine already: a toolkit, a pip or conda environment, or a folder of archives."""

import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from cuwheel.catalog import components
from cuwheel.catalog.components import STATIC, Wanted
from cuwheel.catalog.versions import minor_of, numbers, starts_with
from cuwheel.deps.toolkit_files import Artifact, Offer
from cuwheel.errors import InputError, MachineError
from cuwheel.toolkit import survey, unpack
from cuwheel.toolkit.source import NoReleaseError, Source, newest_first
from cuwheel.toolkit.survey import Holding


class Local(Source):
    name = "local"

    @cached_property
    def _holdings(self) -> list[Holding]:
        settings = self.store.options
        for folder in settings.local:
            if not os.path.isdir(folder):
                raise InputError(f"--local {folder}: there is no such folder")
        mirror = [settings.mirror] if settings.mirror and os.path.isdir(settings.mirror) else []
        places = [*settings.local, *mirror] if settings.local else [*mirror, *_usual_places()]
        distinct = dict.fromkeys(Path(place).resolve() for place in places if place and os.path.isdir(place))
        return [holding for place in distinct if (holding := survey.look_at(place, self.target)).artifacts]

    def versions(self) -> list[str]:
        return newest_first(version for holding in self._holdings for version in holding.compilers)

    def offer(self, version: str, wanted: Wanted) -> Offer:
        """The first place with a compiler that matches sets the release. Libraries may come from any place."""
        homes = [(one, found[0]) for one in self._holdings if (found := newest_first(one.compilers, version))]
        if not homes and ("nvcc" in wanted.names or not version):
            found_here = ", ".join(f"{v} in {one.place}" for one in self._holdings for v in one.compilers)
            raise NoReleaseError(f"it has {found_here or 'no compiler in the places that were searched'}")
        home, release = homes[0] if homes else (None, version)
        artifacts = []
        for name in wanted.names:
            holdings = [home] if home and name in components.compiler() else [*filter(None, [home]), *self._holdings]
            at_home = home is not None and name in components.compiler()
            artifacts += next(filter(None, (_best(one, name, release, wanted, at_home) for one in holdings)), [])
        known = tuple(one.component for holding in self._holdings for one in holding.artifacts)
        also = [f"{one.component}{STATIC}" for one in artifacts if any("_static" in name for name in one.members)]
        return Offer(release, tuple(map(_hashed, artifacts)), known, tuple(set(also) & set(wanted.names)))

    def find(self, artifact: Artifact) -> Artifact:
        alike = (one for holding in self._holdings for one in holding.artifacts if one.file == artifact.file)
        if found := next((one for one in map(_hashed, alike) if one.sha256 == artifact.sha256), None):
            return found
        raise MachineError(f"no local folder has {artifact.package} {artifact.version} as it was locked")


def _usual_places() -> Iterator[str]:
    yield from (os.environ.get(name, "") for name in ("CUDA_HOME", "CUDA_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"))
    if nvcc := shutil.which("nvcc"):
        yield str(Path(nvcc).resolve().parent.parent)
    yield from (sys.prefix, sys.base_prefix)
    roots = [*Path("/usr/local").glob("cuda*"), *Path("/opt").glob("cuda*")]
    roots += Path(os.environ.get("PROGRAMFILES", "/nonexistent")).glob("NVIDIA GPU Computing Toolkit/CUDA/v*")
    yield from map(str, sorted(roots))


def _best(holding: Holding, name: str, release: str, wanted: Wanted, any_release: bool) -> list[Artifact]:
    """The files of the version nearest to the release. With `any_release`, a wrong one is refused later."""
    minor, major = minor_of(release), str(numbers(release)[0])
    offered = [one for one in holding.artifacts if one.component == name and wanted.allows(name, one.version)]
    if not any_release:
        exact = name in components.compiler() and name != "cccl"
        offered = [one for one in offered if not one.cuda or starts_with(one.cuda, minor if exact else major)]
    best = max(offered, key=lambda one: (one.cuda == minor, one.cuda[:2] == major, numbers(one.version)), default=None)
    return [one for one in offered if best and (one.version, one.cuda) == (best.version, best.cuda)]


def _hashed(artifact: Artifact) -> Artifact:
    return artifact if artifact.sha256 else replace(artifact, sha256=unpack.hash_of(artifact))
