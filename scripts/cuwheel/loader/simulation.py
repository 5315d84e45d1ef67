"""Simulate using a wheel in one environment on one machine, and say what is loaded and which failures matter.

This is the entry to the `loader` package. `usage` makes the loads, and this file judges them. A "site" is the
environment's binaries, and its "own" are those of the wheel being checked. An "attempt" is one dlopen by Python code,
and its "tier" says when it is made. From the lowest up, the tiers are IMPORTED (by the import), GUARDED (by the import,
in a `try` that hides a failure) and ON_DEMAND (later). A "link" is one library that a binary needs, with what provided
it.

The wheel's "variants" are builds of one library for several CUDA versions. A "delay import" is a DLL that Windows loads
only when one of its functions is first called.

An attempt `is_guessed` if no Python code was seen to load its `target`, the binary that it opens. With `at_first_call`,
its faults show only when a function of the target is called.

A wheel's `listing` has its name, version, requirements and file names. A component is one part of the CUDA toolkit,
such as cublas.
"""

import fnmatch
from dataclasses import dataclass, replace
from functools import cached_property

from cuwheel.catalog import libraries
from cuwheel.loader import unseen_loads, usage, variants
from cuwheel.loader.attempts import Attempt, LoadFailure, LoadTier
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault, FaultKey, FaultKind, Link, LoadedBinary, Machine
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.loader.usage import LoadHints

__all__ = ["LoadFailure", "LoadHints", "LoadSimulation"]


@dataclass
class LoadSimulation:
    """The result of importing a wheel and loading each of its binaries, in a model of the system's loader."""

    site: SitePackagesModel
    machine: Machine
    hints: LoadHints  # the user's settings about what is loaded first, and what is optional
    attempts: list[Attempt]

    @classmethod
    def run(cls, site: SitePackagesModel, machine: Machine, hints: LoadHints) -> "LoadSimulation":
        """Simulate using the site's first wheel."""
        return cls(site, machine, hints, usage.attempt_every_load(site, machine, hints))

    @cached_property
    def relevant_attempts(self) -> list[Attempt]:
        """Return the attempts, except those that load a variant which the package would not pick."""
        not_picked = variants.builds_for_other_vendors(self.site.own) | _failing_variants_not_picked(self.attempts)
        return [attempt for attempt in self.attempts if attempt.target not in not_picked]

    @cached_property
    def failures(self) -> list[LoadFailure]:
        """Return each fault once, marked as required if it stops the wheel from working."""
        failures: dict[FaultKey, LoadFailure] = {}
        for attempt in sorted(self.relevant_attempts, key=lambda attempt: attempt.tier):
            for fault in attempt.faults:
                if self._is_doubtful(attempt, fault):
                    failures.setdefault(fault.key, LoadFailure(fault, False, attempt, is_doubtful=True))
                    continue
                required = self._is_required(attempt, fault) and not self._is_harmless_delay_import(fault, attempt)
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
        """Return `links`, plus those that Windows makes later: delay imports, forwarded exports, opened DLLs."""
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
        """Return whether an attempt is made by the wheel's own code, or loads one of the wheel's own binaries."""
        if attempt.calling_package == self.site.root.listing.name:
            return True
        return attempt.target is not None and self.site.is_own(attempt.target)

    def new_process(self, binds_symbols: bool = True) -> Process:
        """Return a process on the same site and machine that has loaded nothing.

        With `binds_symbols=False`, a Linux process finds libraries without checking their symbols, which is faster.
        """
        if binds_symbols:
            return usage.new_process(self.site, self.machine)
        return usage.new_process(self.site, replace(self.machine, binds_symbols=False))

    @cached_property
    def _processes(self) -> list[Process]:
        return list(dict.fromkeys(attempt.process for attempt in self.relevant_attempts))

    @cached_property
    def _first_tier_with_own_binary(self) -> LoadTier:
        tiers = [
            attempt.tier for attempt in self.relevant_attempts if attempt.target and self.site.is_own(attempt.target)
        ]
        return min(tiers, default=LoadTier.ON_DEMAND)

    def _is_doubtful(self, attempt: Attempt, fault: Fault) -> bool:
        """Return whether code that was not seen may have loaded what an attempt lacks."""
        if unseen_loads.may_follow_one_of(self._working_loads, attempt):
            return True
        # The load may lack a CUDA runtime that a dependency opens for its own kernels.
        return unseen_loads.may_be_opened_for_kernels(fault, attempt)

    def _is_required(self, attempt: Attempt, fault: Fault) -> bool:
        """Return whether the wheel is useless if this load fails.

        If importing the wheel loads one of its own binaries, later loads may be optional features. If the import loads
        none, the later loads are required, unless the fault may be intended. A dependency's load is required
        only if the import fails with it. A load under a condition that cannot be decided may be meant to fail too.
        """
        member = attempt.target.member if attempt.target else ""
        if any(fnmatch.fnmatchcase(member, pattern) for pattern in self.hints.optional):
            return False
        if not self.is_own(attempt):
            return attempt.tier == LoadTier.IMPORTED
        if attempt.tier > self._first_tier_with_own_binary:
            return False
        if attempt.tier == LoadTier.GUARDED and self._import_loads_an_extension:
            return False
        if attempt.tier == LoadTier.ON_DEMAND or not attempt.certain:
            return not self._may_be_intended(fault, attempt)
        return True

    @cached_property
    def _own_targets_by_success(self) -> dict[bool, set[File]]:
        """Return the wheel's binaries that were loaded without a fault, under True, and the others under False."""
        loads = [attempt for attempt in self.relevant_attempts if not attempt.at_first_call]
        failing = {attempt.target for attempt in loads if attempt.faults}
        working = {loaded.file for attempt in loads if not attempt.faults for loaded in attempt.process.loaded.values()}
        own = set(self.site.own)
        return {True: own & working - failing, False: {file for file in own if file in failing}}

    @cached_property
    def _working_loads(self) -> list[Attempt]:
        """Return the attempts that load one of the wheel's binaries without a fault."""
        loads = [attempt for attempt in self.relevant_attempts if not attempt.at_first_call and not attempt.faults]
        return [attempt for attempt in loads if attempt.target and self.site.is_own(attempt.target)]

    @cached_property
    def _import_loads_an_extension(self) -> bool:
        loads = [load for load in self._working_loads if load.tier != LoadTier.ON_DEMAND]
        return any(load.target and load.target.is_extension_module for load in loads)

    def _may_be_intended(self, fault: Fault, attempt: Attempt) -> bool:
        """Return whether a healthy wheel can have this fault in a binary that the import may not load.

        It may be a plugin for what only some users have, such as MPI or NCCL, if most of the wheel loads, or if its
        CUDA code does and no Python code is seen to load this binary. A part of CUDA itself is no such thing.
        """
        working = self._own_targets_by_success[True]
        if attempt.is_guessed and self._is_copy_of_working_library(attempt.target):
            return True
        mostly_loads = len(working) > len(self._own_targets_by_success[False])
        is_beside_cuda_code = attempt.is_guessed and any(map(variants.uses_cuda, working))
        if not mostly_loads and not is_beside_cuda_code:
            return False
        if fault.kind == FaultKind.NO_SYMBOL:
            return fault.provider is None or libraries.identify(fault.library) is None
        if fault.kind != FaultKind.NOT_FOUND or self.site.files_named(fault.library):
            return False
        library = libraries.identify(fault.library)
        # An add-on, such as NCCL or cuDNN, is released apart from the CUDA toolkit.
        return library is None or library.component.addon

    def _is_copy_of_working_library(self, file: File | None) -> bool:
        """Return whether a file is what a wheel makes of a symlink, such as libfoo.so beside a libfoo.so.1 that loads.

        The loader asks for a library by its SONAME, so the copies under other names are not used.
        """
        if file is None or file.binary.soname == file.name:
            return False
        namesakes = self.site.files_named(file.binary.soname)
        return any(other in self._own_targets_by_success[True] and other.folder == file.folder for other in namesakes)

    def _is_harmless_delay_import(self, fault: Fault, attempt: Attempt) -> bool:
        """Return whether a fault is a delay import that is not found, and that may well do no harm."""
        if fault.importer is None or fault.kind != FaultKind.NOT_FOUND:
            return False
        importer = fault.importer.file
        if not any(imports.library == fault.library for imports in importer.binary.delayed):
            return False
        copies = self.site.files_named(fault.library)
        if not copies:
            # A delay import is the usual way to use an optional DLL. CUDA libraries that the wheel itself needs are not
            # optional.
            return not (self.site.is_own(importer) and libraries.identify(fault.library))
        # If compiled code opens the importer, that code may first have loaded the DLL from the same folder.
        first_opened = fault.importer.chain[0].file
        opened_by_compiled_code = attempt.tier == LoadTier.ON_DEMAND and not first_opened.name.lower().endswith(".pyd")
        return opened_by_compiled_code and any(copy.folder == importer.folder for copy in copies)


def _failing_variants_not_picked(attempts: list[Attempt]) -> set[File]:
    """Return the variants that have faults, except the variant of each library with the fewest faults."""
    fault_counts_by_family: dict[str, dict[File, int]] = {}
    for attempt in attempts:
        if attempt.target:
            fault_counts = fault_counts_by_family.setdefault(variants.family_of(attempt.target), {})
            fault_counts[attempt.target] = max(fault_counts.get(attempt.target, 0), len(attempt.faults))

    not_picked: set[File] = set()
    for fault_counts in fault_counts_by_family.values():
        best = min(reversed(fault_counts), key=fault_counts.__getitem__)  # in a tie, the last variant wins
        not_picked.update(file for file, count in fault_counts.items() if count and file is not best)
    return not_picked
