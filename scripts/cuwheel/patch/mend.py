"""Work out the edits that cure a wheel's findings.

One cure can uncover the next finding: a new requirement brings a library that then needs a search path. So the
plan is applied to the wheel's facts and checked again, until nothing more can be mended.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cuwheel.analysis import majors
from cuwheel.analysis.analyser import Analyser, Analysis
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.binary.change import Change
from cuwheel.catalog import releases
from cuwheel.catalog.versions import numbers
from cuwheel.errors import MachineError
from cuwheel.patch import requirements
from cuwheel.patch.plan import Plan
from cuwheel.results.fixes import (
    AutoFix,
    ClearStack,
    DropPaths,
    FindDlls,
    Preload,
    Reach,
    Require,
    Retag,
    UseSystemDriver,
)
from cuwheel.wheel import dll_loader, metadata
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import installed_path


@dataclass(frozen=True)
class PatchOptions:
    """What patch needs of the settings. Each field has the name of its setting."""

    bounds: str
    preloader: bool
    relax: bool
    drop_signature: bool


def mend(
    wheel: WheelFacts, path: str, extras: Iterable[str], analyser: Analyser, options: PatchOptions
) -> tuple[Plan, Analysis]:
    """The plan, and the check of the wheel as it will be."""
    plan, tried = Plan.empty(wheel), set[AutoFix]()
    while True:
        analysis = analyser.analyse(plan.facts(), path, extras)
        if analysis.study is None:
            raise MachineError(f"nothing was written, because {(analysis.result.incomplete or [''])[0]}")
        mender = _Mender(plan, analysis.study, options)
        pending = [
            (f.rule, remedy)
            for f in analysis.result.findings
            for remedy in f.remedies
            if remedy not in tried and mender.may(remedy, f.rule)
        ]
        # A path that looks unused may come into use, and what is preloaded depends on all the rest.
        first = [pair for pair in pending if not isinstance(pair[1], DropPaths | Preload)] or pending
        if not first:
            return plan, analysis
        for rule, remedy in first:
            tried.add(remedy)
            mender.apply(remedy, rule)


class _Mender:
    def __init__(self, plan: Plan, study: EnvironmentContext, options: PatchOptions) -> None:
        self.plan, self.study, self.options = plan, study, options

    def may(self, remedy: AutoFix, rule: str) -> bool:
        if isinstance(remedy, FindDlls):
            return (self.options.preloader or rule != "split-install") and bool(self._hosts)
        if isinstance(remedy, Preload):
            return self.options.preloader and bool(self.plan.packages)
        if isinstance(remedy, Require):
            return self.options.relax or not remedy.widen
        return isinstance(remedy, Retag) or not self.plan.original.binaries[remedy.binary].defects

    def apply(self, remedy: AutoFix, rule: str) -> None:
        plan = self.plan
        match remedy:
            case Reach():
                self._reach(remedy, rule)
            case DropPaths(binary=member, entries=entries):
                binary = plan.binary(member)
                kept = tuple(entry for entry in binary.search_path if entry not in entries)
                self._change(member, rule, search_path=kept, runpath=binary.runpath is not None)
            case ClearStack(binary=member):
                self._change(member, rule, clear_stack=True)
            case UseSystemDriver():
                self._use_system_driver(remedy, rule)
            case Require():
                self._require(self._safe(remedy), rule)
            case Retag(platform=platform):
                plan.filename = metadata.retagged_name(plan.filename, platform)
                plan.because(plan.dist_info("WHEEL"), rule)
            case Preload(files=files):
                plan.preload = list(dict.fromkeys((*plan.preload, *map(installed_path, files))))
                for init in plan.packages.values():
                    plan.because(init, rule)
            case FindDlls(files=files, load=load):
                listed = plan.dlls_to_load if load else plan.dlls_beside
                listed += [file for file in files if file not in listed]
                plan.hosts = self._hosts
                for host in plan.hosts:
                    plan.because(host.member, rule)

    @cached_property
    def _hosts(self) -> list[dll_loader.Host]:
        shared = {path for listing in self.study.environment.listings.values() for path in listing.installed}
        return dll_loader.hosts(self.plan.original, shared)

    def _change(self, member: str, rule: str, **fields: Any) -> None:
        self.plan.binaries[member] = replace(self.plan.binaries.get(member, Change()), **fields)
        self.plan.because(member, rule)

    def _reach(self, reach: Reach, rule: str) -> None:
        """DT_RPATH beats LD_LIBRARY_PATH. A dependency with a DT_RUNPATH ignores it, hence the direct need."""
        binary = self.plan.binary(reach.binary)
        self._change(
            reach.binary, rule, search_path=tuple(dict.fromkeys((*binary.search_path, reach.folder))), runpath=False
        )
        if reach.link and reach.library not in binary.needs:
            self._change(reach.binary, rule, add=(*self.plan.binaries[reach.binary].add, reach.library))
            if reach.package != self.plan.original.listing.name:
                self._require(Require(reach.package), rule)  # an older version of the dependency may not bring it

    def _use_system_driver(self, driver: UseSystemDriver, rule: str) -> None:
        names = {driver.binary.rpartition("/")[2], self.plan.original.binaries[driver.binary].soname}
        self.plan.removed.add(driver.binary)
        self.plan.because(driver.binary, rule)
        for member, binary in self.plan.original.binaries.items():
            fold = str.lower if binary.format == "pe" else str
            if linked := {name for name in binary.all_needs if fold(name) in set(map(fold, names)) - {driver.library}}:
                renames = self.plan.binaries.get(member, Change()).rename | dict.fromkeys(
                    sorted(linked), driver.library
                )
                self._change(member, rule, rename=renames)

    def _require(self, require: Require, rule: str) -> None:
        target, chosen = self.study.subject.target, self.study.environment.extras
        self.plan.requires = requirements.applied(self.plan.requires, require, target, chosen)
        self.plan.because(self.plan.dist_info("METADATA"), rule)

    def _safe(self, require: Require) -> Require:
        """Raise the bound to the CUDA of the build: symbols do not show what an older library does differently."""
        built = min(filter(None, map(majors.built_with, self.plan.original.binaries.values())), key=numbers, default="")
        floor = releases.first_version(require.package, built) if built and self.options.bounds == "build" else ""
        if not floor or Version(floor) <= Version(require.lowest or "0"):
            return require
        environment = self.study.environment
        allowed = (
            environment.allowed(require.package)
            & SpecifierSet(f">={floor}")
            & (f"<{require.below}" if require.below else "")
        )
        return replace(require, lowest=floor) if environment.resolver.releases(require.package, allowed) else require
