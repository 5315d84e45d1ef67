"""Find the builds that a wheel no longer needs after `cuwheel wrap`.

A wheel may hold several builds of one library, one for each CUDA version. Wrapping lets a build run with several CUDA
majors (12 and 13, say), so one build may be able to replace the others.

A `File` is a binary, with its path in the wheel as `member`. A `BuildInterchangeability` compares what two builds link
and export. An `Audience` says how well a build serves each GPU with each driver, and a `PromisedUsers` says which of
those users count.

`variants.for_any_cuda` returns a path with `*` for each CUDA version in it. A forwarder is a library with no code that
has already taken the place of a build.
"""

import functools
from dataclasses import dataclass, field
from typing import NamedTuple

from cuwheel.analysis import cuda_majors
from cuwheel.catalog.versions import version_tuple
from cuwheel.loader import variants
from cuwheel.loader.site import File
from cuwheel.wrap import audience
from cuwheel.wrap.audience import Audience, PromisedUsers, WorseServedUsers
from cuwheel.wrap.interchange import BuildInterchangeability


class Replacement(NamedTuple):
    """A build that is not needed, the build that serves its users instead, and whom that serves worse."""

    old: File
    new: File
    loss: WorseServedUsers


@dataclass
class RedundantBuilds:
    """What can become of the builds of each library that has several."""

    replacements: list[Replacement] = field(default_factory=list)
    reasons_to_keep: dict[str, str] = field(default_factory=dict)  # by member, for each of the other builds


def find_redundancy(interchange: BuildInterchangeability, promise: PromisedUsers) -> RedundantBuilds:
    """Return the fewest builds that serve the promised users, and which of them replaces each other build."""
    builds_by_library: dict[str, list[File]] = {}
    for file in variants.without_forwarders(interchange.files):
        builds_by_library.setdefault(variants.for_any_cuda(file.member), []).append(file)
    redundancy = RedundantBuilds()
    for builds in builds_by_library.values():
        if len(builds) > 1:
            _Library(builds, interchange, promise).add_to(redundancy)
    return redundancy


class _Library:
    """The builds of one library."""

    def __init__(self, builds: list[File], interchange: BuildInterchangeability, promise: PromisedUsers) -> None:
        self._interchange = interchange
        self._promise = promise
        users = audience.list_users([build.binary for build in builds], promise)
        self._audiences: dict[File, Audience] = {build: audience.find_audience(build.binary, users) for build in builds}
        self._reasons_to_keep = {build: interchange.find_reason_to_keep(build) for build in builds}

    def add_to(self, redundancy: RedundantBuilds) -> None:
        """Drop each build that a remaining one can replace.

        If A can replace B and B can replace C, then A can replace C. So this leaves the fewest builds in any order.
        The order decides among builds that can replace each other: the one that serves the most users stays.
        """
        kept = list(self._audiences)
        for build in sorted(kept, key=self._rank):
            if self._list_replacements(build, kept):
                kept.remove(build)

        for old in self._audiences:
            if old in kept:
                redundancy.reasons_to_keep[old.member] = self._explain_keeping(old, kept)
                continue
            new = max(self._list_replacements(old, kept), key=functools.partial(self._rank_as_replacement, old))
            loss = audience.find_loss(old=self._audiences[old], new=self._audiences[new])
            redundancy.replacements.append(Replacement(old, new, loss))

    def _rank(self, build: File) -> tuple[int, tuple[int, ...]]:
        """Return how many users a build serves, and then how new its compiler is."""
        served = sum(map(bool, self._audiences[build].values()))
        return served, version_tuple(cuda_majors.compiler_release(build.binary))

    def _rank_as_replacement(self, old: File, new: File) -> tuple[int, tuple[int, ...]]:
        """Return how many of the old build's users a new one serves as well, and then how new its compiler is."""
        as_well = sum(self._audiences[new][user] >= service for user, service in self._audiences[old].items())
        return as_well, version_tuple(cuda_majors.compiler_release(new.binary))

    def _list_replacements(self, old: File, candidates: list[File]) -> list[File]:
        if self._reasons_to_keep[old]:
            return []
        return [new for new in candidates if new is not old and not self._find_obstacle(old=old, new=new)]

    def _find_obstacle(self, *, old: File, new: File) -> str:
        """Return why `new` cannot take the place of `old`, as a phrase about `new`, or an empty string."""
        if obstacle := self._interchange.find_obstacle(old=old, new=new):
            return obstacle
        owed_service = self._promise.narrow(self._audiences[old])
        if all(self._audiences[new][user] >= service for user, service in owed_service.items()):
            return ""
        loss = audience.find_loss(old=owed_service, new=self._audiences[new])
        shortcomings = []
        if loss.gpus:
            shortcomings.append(f"does not run on {', '.join(loss.gpus)}")
        if loss.jit_gpus:
            shortcomings.append(f"has only PTX for {', '.join(loss.jit_gpus)}")
        if loss.driver:
            shortcomings.append(f"needs driver {loss.driver}")
        return " and ".join(shortcomings) or "lacks its PTX for future GPUs, or its code for one architecture alone"

    def _explain_keeping(self, build: File, kept: list[File]) -> str:
        obstacles = [f"{new.member} {self._find_obstacle(old=build, new=new)}" for new in kept if new is not build]
        return self._reasons_to_keep[build] or "; ".join(obstacles) or "it serves the users of all the others"
