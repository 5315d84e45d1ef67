"""Find the releases of torch that an extension of torch can load with, by the symbols that it imports from torch.

torch has a C++ interface, which changes with each minor release, and a stable ABI of C functions, which only grows.
Each release is a download of gigabytes, so one `Release` (wheel) stands for each minor, and few are read.

An `EnvironmentContext` is the wheel with its newest dependencies. Its "baseline" is a simulated import with those, and
the `site` of that holds the installed binaries. A wheel's "facts" are what was read from it.

A "minor" is a series of releases, such as 2.9, and a release "works" if it has every symbol. "The table" is cuwheel's
list of the release that brought each stable function. A "label" is a wheel's local version, such as +cu128.

A wheel's `listing` has its name, version, requirements and file names.
"""

import re
from collections.abc import Iterable
from functools import cached_property

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name

from cuwheel.analysis import cuda_majors, release_search
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.binary.facts import Binary, BinaryFormat, Symbols
from cuwheel.catalog import torch
from cuwheel.catalog.versions import major_minor, version_tuple
from cuwheel.deps.release import Release
from cuwheel.errors import MachineError
from cuwheel.loader.glibc import undefined_symbols
from cuwheel.loader.site import File
from cuwheel.remote.urls import local_path
from cuwheel.results import TorchRange
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.shipped_facts import ShippedFacts

# As in the labels +cu128torch2.9 and +pt28cu128, and the file name ops_torch211.so.
_TORCH_IN_NAME = re.compile(r"(?:torch|(?<![a-z])pt)[-_]?(?P<major>2)[._]?(?P<minor>(?<=[._])[12]\d|1\d|\d)")


class TorchExtension:
    """What a wheel takes from torch. It takes nothing if `symbols` is empty."""

    def __init__(self, context: EnvironmentContext) -> None:
        self._context = context
        self._environment = context.environment
        self._installed = context.environment.releases.get(torch.PACKAGE)
        self._works_by_minor: dict[str, bool] = {}

    @cached_property
    def named_minors(self) -> list[str]:
        """Return the releases that the wheel has builds for, if there are several and their paths say so."""
        named = [file for file in self._context.baseline.site.own if find_minor_in(file.member)]
        minors = {find_minor_in(file.member) for file in named if _find_names_like_torchs(file.binary)}
        return sorted(minors, key=version_tuple) if len(minors) > 1 else []

    @cached_property
    def symbols_by_file(self) -> dict[File, frozenset[str]]:
        """Return the symbols that each of the wheel's binaries needs of torch, apart from `named_minors`' builds."""
        site = self._context.baseline.site
        if site.root.listing.name == torch.PACKAGE:
            return {}
        others = [file.binary for file in site.installed if file.package != torch.PACKAGE]
        found = {}
        for file in site.own:
            if self.named_minors and find_minor_in(file.member):
                continue
            if names := _find_names_like_torchs(file.binary):
                found[file] = undefined_symbols(Symbols.of(names), others)  # another library may take a Tensor too
        return {file: symbols for file, symbols in found.items() if symbols}

    @cached_property
    def symbols(self) -> frozenset[str]:
        """Return the symbols that any of the wheel's binaries needs of torch."""
        return frozenset().union(*self.symbols_by_file.values())

    @cached_property
    def is_stable(self) -> bool:
        """Return whether the wheel uses only the stable ABI."""
        return all(map(torch.is_stable_symbol, self.symbols))

    @cached_property
    def floor_from_table(self) -> str:
        """Return the release that brought the newest of its stable functions, or "" if the table has none of them."""
        return max(
            map(torch.first_release_with, filter(torch.is_stable_symbol, self.symbols)), key=version_tuple, default=""
        )

    def find_newest_working(self, may_download: bool) -> str | None:
        """Return the installed minor if it has every symbol. Or else, with `may_download`, look for an older one."""
        if self._installed is None:
            return None
        if self._works(self._installed):
            return _minor(self._installed)
        if not may_download:
            return None
        older = [release for release in self._candidates if release.version < self._installed.version]
        working = next((release for release in self._likeliest_first(older) if self._works(release)), None)
        if working is None:
            return None
        return _minor(self._last_working(working, older[older.index(working) + 1 :]))

    def find_range(self, may_download: bool) -> TorchRange:
        """Return the range around a release that works. If a download fails, return what is known by then."""
        oldest = newest = None
        try:
            oldest = newest = self.find_newest_working(may_download and not self.is_stable)
            if newest and may_download:
                oldest, newest = self._widen(newest)
        except MachineError:  # the network or the disk failed
            may_download = False
        if self.is_stable and self.floor_from_table:
            oldest = self.floor_from_table
        if self.is_stable:
            newest = None
        fails = sorted((minor for minor, works in self._works_by_minor.items() if not works), key=version_tuple)
        is_floor_known = self.is_stable and bool(self.floor_from_table)
        return TorchRange(
            stable_abi=self.is_stable,
            oldest=oldest,
            newest=newest,
            fails=tuple(fails),
            older_untried=not is_floor_known and self._is_untried(oldest, -1, may_download),
            newer_untried=not self.is_stable and self._is_untried(newest, +1, may_download),
        )

    def _widen(self, working_minor: str) -> tuple[str, str]:
        """Return the oldest and the newest minor of the unbroken run of working releases that has this one."""
        older = [
            release for release in self._candidates if version_tuple(_minor(release)) < version_tuple(working_minor)
        ]
        newer = [
            release for release in self._candidates if version_tuple(_minor(release)) > version_tuple(working_minor)
        ]
        oldest = newest = working_minor
        if self.is_stable:
            if not self.floor_from_table and (first := release_search.find_first_working(older, self._works)):
                oldest = _minor(first)
            return oldest, newest
        for release in reversed(older):
            if not self._works(release):
                break
            oldest = _minor(release)
        for release in newer:
            if not self._works(release):
                break
            newest = _minor(release)
        return oldest, newest

    def _last_working(self, working: Release, following: Iterable[Release]) -> Release:
        """Return the last release that works, going on from one that does."""
        for release in following:
            if not self._works(release):
                break
            working = release
        return working

    def _is_untried(self, minor: str | None, direction: int, has_asked_index: bool) -> bool:
        """Return whether the release next to a minor, in this direction, may exist and is not known to fail."""
        if minor is None:
            return False
        minors = [minor, *self._works_by_minor]
        if has_asked_index:
            minors += map(_minor, self._releases)
        else:
            major_number, minor_number = version_tuple(minor)
            minors.append(f"{major_number}.{minor_number + direction}")
        in_order = sorted(set(minors), key=version_tuple)
        position = in_order.index(minor) + direction
        return 0 <= position < len(in_order) and in_order[position] not in self._works_by_minor

    @cached_property
    def _releases(self) -> list[Release]:
        return self._environment.resolver.releases(torch.PACKAGE)

    @cached_property
    def _candidates(self) -> list[Release]:
        """Return one release of each minor that may be read: those that are allowed, and those on this disk."""
        # The versions that every requirement on torch, and the user's constraints, let in.
        allowed = self._environment.allowed(torch.PACKAGE)
        constraints = self._environment.resolver.constraints
        constrained = SpecifierSet(
            ",".join(str(limit.specifier) for limit in constraints if canonicalize_name(limit.name) == torch.PACKAGE)
        )
        by_minor = {}
        for release in self._releases:
            is_on_disk = local_path(release.location) and release.version in constrained
            if release.version in allowed or is_on_disk:
                by_minor[_minor(release)] = release
        if self._installed:
            by_minor[_minor(self._installed)] = self._installed
        return sorted(by_minor.values(), key=lambda release: release.version)

    def _likeliest_first(self, releases: list[Release]) -> list[Release]:
        """Sort by the clues to the torch of the build: the wheel's label, its lower bound, and its CUDA major."""
        wheel = self._environment.root
        labelled = find_minor_in(wheel.listing.version.local or "")
        lower_bounds = [
            major_minor(clause.version)
            for clause in self._environment.allowed(torch.PACKAGE)
            if clause.operator == ">="
        ]
        majors = cuda_majors.majors_likeliest_first(wheel)[:1]

        def clues(release: Release) -> tuple[bool, ...]:
            known = torch.known_releases().get(_minor(release))
            # `pypi` is the CUDA version of that release's build on PyPI.
            has_same_cuda = known is not None and version_tuple(known.pypi)[0] in majors
            return _minor(release) == labelled, _minor(release) in lower_bounds, has_same_cuda

        return sorted(releases, key=lambda release: (clues(release), release.version), reverse=True)

    def _works(self, release: Release) -> bool:
        """Return whether a release has every symbol. This may download it."""
        minor = _minor(release)
        if minor not in self._works_by_minor:
            self._works_by_minor[minor] = _has_symbols(self._environment.resolver.facts(release), self.symbols)
        return self._works_by_minor[minor]

    @cached_property
    def can_be_judged(self) -> bool:
        """Return False if no torch is installed, or one without a library that the wheel links, as a CPU build is."""
        site = self._context.baseline.site
        needs = {name for file in self.symbols_by_file for name in file.binary.all_needs if torch.is_library(name)}
        return self._installed is not None and all(map(site.files_named, needs))


def describe(context: EnvironmentContext) -> TorchRange | None:
    """Return what the report says of torch, or None if the wheel is no extension of it."""
    extension = TorchExtension(context)
    if minors := extension.named_minors:
        return TorchRange(
            stable_abi=False, oldest=minors[0], newest=minors[-1], fails=(), older_untried=False, newer_untried=False
        )
    if not extension.symbols:
        return None
    if not extension.can_be_judged:
        floor = extension.floor_from_table if extension.is_stable else ""
        return TorchRange(
            stable_abi=extension.is_stable,
            oldest=floor or None,
            newest=None,
            fails=(),
            older_untried=False,
            newer_untried=False,
        )
    return extension.find_range(may_download=context.wheel_context.tries_older_torch)


def find_newest_known_to_work(wheel: WheelFacts, minors: list[str]) -> str | None:
    """Return the last of these releases that has a wheel's symbols, going by the facts that come with cuwheel.

    Those are of torch's builds for Linux on x86-64, whose libraries are the same for every Python.
    """
    binaries = list(wheel.binaries.values())
    if any(binary.format != BinaryFormat.ELF or binary.machine != "x86_64" for binary in binaries):
        return None
    for_any_torch = [binary for member, binary in wheel.binaries.items() if not find_minor_in(member)]
    names = [name for binary in for_any_torch for name in _find_names_like_torchs(binary)]
    symbols = undefined_symbols(Symbols.of(names), binaries)
    if not symbols:
        return None
    for minor in reversed(minors):
        facts = ShippedFacts().read_any(torch.PACKAGE, minor)
        if facts and _has_symbols(facts, symbols):
            return minor
    return None


def _has_symbols(torch_wheel: WheelFacts, symbols: Iterable[str]) -> bool:
    binaries = torch_wheel.binaries
    libraries = [binary for member, binary in binaries.items() if torch.is_library(member.rpartition("/")[2])]
    return not undefined_symbols(Symbols.of(symbols), libraries)


def _find_names_like_torchs(binary: Binary) -> list[str]:
    names = []
    for group in (*binary.imports, *binary.delayed):
        # A group is the symbols from one library. Its `library` is empty if the binary does not say which.
        if not group.weak and (not group.library or torch.is_library(group.library)):
            names += [name for name in group.names if torch.is_stable_symbol(name) or torch.is_cxx_symbol(name)]
    return names


def find_minor_in(name: str) -> str:
    """Return the release of torch in a label or a path: `2.9` for `cu128torch2.9`. Return "" if there is none."""
    match = _TORCH_IN_NAME.search(name)
    return f"{match['major']}.{match['minor']}" if match else ""


def _minor(release: Release) -> str:
    return f"{release.version.major}.{release.version.minor}"
