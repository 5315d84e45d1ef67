"""Simulate using a wheel in one environment on one machine, and say what is loaded and which failures matter.

This is the entry to the `loader` package. `usage` makes the loads, and this file judges them. A "site" is the
environment's binaries, and its "own" are those of the wheel being checked. An "attempt" is one dlopen by Python code,
and its "tier" says whether the import makes it. A "link" is one library that a binary needs, with what provided it.
"""

import fnmatch
from dataclasses import dataclass, replace
from functools import cached_property

from cuwheel.catalog import libraries
from cuwheel.loader import usage, variants
from cuwheel.loader.attempts import Attempt, LoadFailure, Tier
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKey, FaultKind, Link, LoadedBinary, Machine
from cuwheel.loader.site import File, Site
from cuwheel.loader.usage import LoadHints

__all__ = ["LoadFailure", "LoadHints", "LoadSimulation"]


@dataclass
class LoadSimulation:
    """The result of importing a wheel and loading each of its binaries, in a model of the system's loader."""

    site: Site
    machine: Machine
    hints: LoadHints
    attempts: list[Attempt]

    @classmethod
    def run(cls, site: Site, machine: Machine, hints: LoadHints) -> "LoadSimulation":
        """Simulate using the site's first wheel."""
        return cls(site, machine, hints, usage.attempt_every_load(site, machine, hints))

    @cached_property
    def relevant_attempts(self) -> list[Attempt]:
        """Return the attempts, apart from those at builds of a library that the package would not pick."""
        not_picked = variants.builds_for_other_vendors(self.site.own) | _failing_variants_not_picked(self.attempts)
        return [attempt for attempt in self.attempts if attempt.target not in not_picked]

    @cached_property
    def failures(self) -> list[LoadFailure]:
        """Return each fault once, marked as required if it stops the wheel from working."""
        failures: dict[FaultKey, LoadFailure] = {}
        for attempt in sorted(self.relevant_attempts, key=lambda attempt: attempt.tier):
            for fault in attempt.faults:
                required = self._is_required(attempt) and not self._is_harmless_delay_import(fault, attempt)
                failures.setdefault(fault.key, LoadFailure(fault, required, attempt))
        return list(failures.values())

    @cached_property
    def links(self) -> list[Link]:
        """Return every need that was looked up when a binary was loaded."""
        # A forked process shares the tuples of its parent, and each should count once.
        distinct = {id(links): links for process in self._processes for links in process.links.values()}
        return [link for links in distinct.values() for link in links]

    @cached_property
    def all_links(self) -> list[Link]:
        """Return `links`, and those that Windows looks up later: delay imports, forwarders and sublibraries."""
        late_links = {}
        for process in self._processes:
            for link in process.late_links:
                provider_file = link.provider.file if link.provider else None
                late_links[link.importer.file, link.name, provider_file] = link
        return [*self.links, *late_links.values()]

    @cached_property
    def loaded(self) -> list[LoadedBinary]:
        """Return what any of the processes loaded."""
        return list(dict.fromkeys(loaded for process in self._processes for loaded in process.loaded.values()))

    def is_own(self, attempt: Attempt) -> bool:
        """Return whether the wheel's own code or binary is at work, rather than a dependency's import."""
        if attempt.calling_package == self.site.root.listing.name:
            return True
        return attempt.target is not None and self.site.is_own(attempt.target)

    def new_process(self, binds_symbols: bool = True) -> Process:
        """Return a process on the same site and machine that has loaded nothing."""
        if binds_symbols:
            return usage.new_process(self.site, self.machine)
        return usage.new_process(self.site, replace(self.machine, binds_symbols=False))

    @cached_property
    def _processes(self) -> list[Process]:
        return list(dict.fromkeys(attempt.process for attempt in self.relevant_attempts))

    @cached_property
    def _first_tier_with_own_binary(self) -> Tier:
        tiers = [
            attempt.tier for attempt in self.relevant_attempts if attempt.target and self.site.is_own(attempt.target)
        ]
        return min(tiers, default=Tier.ON_DEMAND)

    def _is_required(self, attempt: Attempt) -> bool:
        """Return whether the wheel is useless if this load fails.

        If its import loads a binary of its own, later loads may be optional features. If it loads all its binaries
        later, those are what it is for. A dependency's load is required only if the import fails with it.
        """
        member = attempt.target.member if attempt.target else ""
        if any(fnmatch.fnmatchcase(member, pattern) for pattern in self.hints.optional):
            return False
        if self.is_own(attempt):
            return attempt.tier <= self._first_tier_with_own_binary
        return attempt.tier == Tier.IMPORTED

    def _is_harmless_delay_import(self, fault: Fault, attempt: Attempt) -> bool:
        """Return whether a fault is a delay import that is not found, and that may well do no harm."""
        if fault.importer is None or fault.kind != FaultKind.NOT_FOUND:
            return False
        importer = fault.importer.file
        if not any(imports.library == fault.library for imports in importer.binary.delayed):
            return False
        copies = self.site.files_named(fault.library)
        if not copies:
            # This is the usual way to use a DLL that may be absent, though not for a wheel's own CUDA.
            return not (self.site.is_own(importer) and libraries.identify(fault.library))
        # If no Python code opens it, the compiled code that does may well have loaded its neighbour first.
        first_opened = fault.importer.chain[0].file
        opened_by_compiled_code = attempt.tier == Tier.ON_DEMAND and not first_opened.name.lower().endswith(".pyd")
        return opened_by_compiled_code and any(copy.folder == importer.folder for copy in copies)


def _failing_variants_not_picked(attempts: list[Attempt]) -> set[File]:
    """Return each library's failing variants if one works, and otherwise all but the one with the fewest faults."""
    fault_counts_by_family: dict[str, dict[File, int]] = {}
    for attempt in attempts:
        if attempt.target:
            fault_counts = fault_counts_by_family.setdefault(variants.family_of(attempt.target), {})
            fault_counts[attempt.target] = max(fault_counts.get(attempt.target, 0), len(attempt.faults))

    not_picked: set[File] = set()
    for fault_counts in fault_counts_by_family.values():
        best = min(reversed(fault_counts), key=fault_counts.__getitem__)  # of equals, the last
        not_picked.update(file for file, count in fault_counts.items() if count and file is not best)
    return not_picked
