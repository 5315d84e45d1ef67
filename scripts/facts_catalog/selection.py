"""Choose the published wheels whose facts come with cuwheel, and put the most useful first.

A `Release` is one wheel on the package index. A `Resolver` lists and resolves those for one platform and Python. A
"component" is a part of CUDA with packages of its own, such as cuBLAS, and a CUDA "major" is 12 for CUDA 12.4.

A wheel's "facts" are all that cuwheel reads from it, and a wheel is "covered" or "shipped" if those come with cuwheel.
"""

from collections.abc import Iterator
from functools import cached_property

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet

from cuwheel import config
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import libraries, wrapping
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.deps.release import Release
from cuwheel.deps.resolver import Resolver
from cuwheel.deps.store import WheelStore
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.kept_binary import KeptBinary
from cuwheel.wheel.target import Target

_LINUX = "manylinux_2_39_x86_64"
_WINDOWS = "win_amd64"
_TORCH_VERSIONS = SpecifierSet(">=2.5")
# The Python of GitHub's Ubuntu 24.04. Each other Python is one more download of each torch.
_PYTHON = "3.12"
_OTHER_PYTHONS = ("3.11", "3.13", "3.10", "3.14")
# These are released apart from the toolkit, and only the versions that torch pins are asked for often.
_COVERED_ONLY_FOR_TORCH = ("cusparselt", "nvshmem", "cudss", "cutensor")


class _RecordingStore(WheelStore):
    """A store of wheels that notes each wheel whose facts, the record of its content, are asked for."""

    def __init__(self, options: PackageSourceOptions) -> None:
        super().__init__(options)
        self.releases_read: set[Release] = set()

    def facts(self, release: Release, on_windows: bool = False, kept: KeptBinary | None = None) -> WheelFacts:
        """Return what a wheel holds, and note the wheel."""
        self.releases_read.add(release)
        return super().facts(release, on_windows, kept)


class Selection:
    """The wheels to cover."""

    def __init__(self, store: WheelStore) -> None:
        self._store = store
        self._linux = Resolver(store, Target.from_options(_LINUX, python=_PYTHON))
        self._windows = Resolver(store, Target.from_options(_WINDOWS, python=_PYTHON))

    @cached_property
    def torch_wheels(self) -> list[Release]:
        """Return torch's wheels for Linux, the newest first. Those for Windows on the index have no CUDA."""
        return self.list_torch_wheels(_PYTHON)

    def list_required(self) -> list[Release]:
        """Return NVIDIA's wheels that torch pins, and the oldest and the newest of each major, for both systems."""
        required = []
        for releases in self._histories:
            required += [releases[0], releases[-1]]
        for torch in self.torch_wheels:
            solution = self._linux.resolve([Requirement(f"torch==={torch.version}")])
            for pinned in solution.items:
                if libraries.component_of(pinned.name):
                    required += [pinned, *self._windows.releases(pinned.name, SpecifierSet(f"=={pinned.version}"))]
        return list(dict.fromkeys(required))

    def find_read_by_checks_of_torch(self) -> Iterator[Release]:
        """Check each torch, and yield NVIDIA's wheels that were read. That downloads those which are not shipped.

        A check searches each package's releases for the lowest that has every symbol, so it reads some that no torch
        pins. The check of a wheel that is built on that torch reads the same ones.
        """
        options = config.load({"platform": _LINUX, "python_version": _PYTHON}).select(CheckOptions)
        for torch in self.torch_wheels:
            store = _RecordingStore(self._store.options)
            Analyser(options, store).analyse(store.facts(torch), path=torch.filename)
            in_order = sorted(store.releases_read, key=lambda release: release.filename)
            yield from (release for release in in_order if libraries.component_of(release.name))

    def list_optional(self) -> list[Release]:
        """Return every release of NVIDIA's packages, the smallest packages first, and then torch for other Pythons."""
        smallest_first = sorted(self._histories, key=lambda releases: self._unpacked_size(releases[-1]))
        nvidia_wheels = [release for releases in smallest_first for release in releases]
        return [*nvidia_wheels, *self.list_torch_for_other_pythons()]

    def list_torch_for_other_pythons(self) -> list[Release]:
        """Return torch's wheels for Linux and each Python that is not always covered."""
        return [release for python in _OTHER_PYTHONS for release in self.list_torch_wheels(python)]

    def list_torch_wheels(self, python: str) -> list[Release]:
        """Return torch's wheels for Linux and one Python, the newest first."""
        resolver = Resolver(self._store, Target.from_options(_LINUX, python=python))
        releases = resolver.releases("torch", _TORCH_VERSIONS)
        return [release for release in reversed(releases) if not release.version.local]

    @cached_property
    def _histories(self) -> list[list[Release]]:
        """Return, for each of NVIDIA's packages and each system, its releases with the oldest first."""
        packages = []
        for component in libraries.components().values():
            if component.name not in _COVERED_ONLY_FOR_TORCH:
                packages += [component.package(major) for major in wrapping.known_majors()]
        histories = []
        for resolver in (self._linux, self._windows):
            for package in dict.fromkeys(packages):
                # A wheel for any platform is a placeholder, with no library in it.
                releases = [release for release in resolver.releases(package) if "-any.whl" not in release.filename]
                if releases:
                    histories.append(releases)
        return histories

    def _unpacked_size(self, release: Release) -> int:
        crcs_and_sizes = self._store.listing_or_download(release).files.values()
        return sum(int(crc_and_size.partition(":")[2]) for crc_and_size in crcs_and_sizes)
