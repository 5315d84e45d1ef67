"""Work out the edits that fix a wheel's "findings", the faults that a check reports.

A check attaches fixes to its findings, and each is turned into edits here. One fix can uncover the next finding: a new
requirement brings a library that then needs a search path. So the plan is applied to the wheel's "facts", the record of
what was read from it, and those are checked again until nothing more can be fixed. No file is written here.

A member is a file in the wheel, named by its path there. Two fixes add generated modules that run at import: the
"preloader" loads libraries by full path on Linux, and the "DLL loader" leads Windows to DLLs.

A finding's `remedies` are its fixes, each an `AutoFix`, and its `rule` names the kind of fault. The `Analyser` runs the
check. The `EditPlan` collects the edits, with a `Change` for each binary that is edited.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.version import Version

from cuwheel.analysis import cuda_majors
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import releases
from cuwheel.catalog.versions import version_tuple
from cuwheel.config import LowerBoundPolicy
from cuwheel.errors import MachineError
from cuwheel.patch import requirements
from cuwheel.patch.edit_plan import EditPlan
from cuwheel.patch.options import PatchOptions
from cuwheel.results import Finding, WheelResult
from cuwheel.results.fixes import (
    AddNeed,
    AddSearchPath,
    AutoFix,
    ClearExecstack,
    DropNeed,
    DropPaths,
    FindDlls,
    MakeExecutable,
    Preload,
    ReplaceLink,
    Require,
    Retag,
    UseSystemDriver,
)
from cuwheel.wheel import dll_loader, metadata
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import installed_path

# These fixes are applied last. Another fix may put an unused path to use, or change what must be preloaded.
_LAST_FIXES = (DropPaths, Preload)


class _PendingFix(NamedTuple):
    fix: AutoFix
    rule: str  # the rule whose finding it belongs to


def plan_fixes(
    wheel: WheelFacts, path: str, extras: Iterable[str], analyser: Analyser, options: PatchOptions
) -> tuple[EditPlan, WheelResult]:
    """Return the plan that fixes all that can be fixed, and the check of the wheel as it will then be.

    Raise MachineError, which blames the network or the disk and not the wheel, if the check could not be completed.
    """
    plan = EditPlan.empty(wheel)
    applied: set[AutoFix] = set()
    while True:
        analysis = analyser.analyse(plan.predict_facts(), path, extras)
        if analysis.context is None:  # the wheel's dependencies could not be fetched
            reasons = analysis.result.incomplete or [""]
            raise MachineError(f"nothing was written, because {reasons[0]}")
        fixer = _Fixer(plan, analysis.context, options)
        next_fixes = _choose_next_fixes(analysis.result.findings, applied, fixer)
        if not next_fixes:
            return plan, analysis.result
        for fix, rule in next_fixes:
            applied.add(fix)
            fixer.apply(fix, rule)


def _choose_next_fixes(findings: Iterable[Finding], applied: set[AutoFix], fixer: "_Fixer") -> list[_PendingFix]:
    """Return the fixes to apply before the next check. No fix is applied twice, so the loop of checks ends."""
    pending = []
    for finding in findings:
        for fix in finding.remedies:
            if fix not in applied and fixer.can_apply(fix, finding.rule):
                pending.append(_PendingFix(fix, finding.rule))
    # A symlink that was packed as a text is replaced first, since other fixes may then be needless.
    symlink_fixes = [candidate for candidate in pending if isinstance(candidate.fix, ReplaceLink)]
    early = [candidate for candidate in pending if not isinstance(candidate.fix, _LAST_FIXES)]
    return symlink_fixes or early or pending


class _Fixer:
    """Adds the edits for fixes to a plan. Each `rule` parameter is the rule name to report as the edit's reason."""

    def __init__(self, plan: EditPlan, context: EnvironmentContext, options: PatchOptions) -> None:
        self._plan = plan
        self._context = context  # from the last check: the wheel with its resolved dependencies
        self._options = options

    def can_apply(self, fix: AutoFix, rule: str) -> bool:
        """Return whether the options allow a fix, and the wheel has a place for it."""
        match fix:
            case FindDlls():
                # `split-install` is a library that is missed when packages are spread over several folders.
                is_allowed = self._options.preloader or rule != "split-install"  # fixing that rule is opt-in
                return is_allowed and bool(self._entry_modules)
            case Preload():
                return self._options.preloader and bool(self._plan.find_preloader_packages())
            case Require():
                return self._options.relax or not fix.widen  # widening a declared requirement needs --relax
            case Retag() | MakeExecutable() | ReplaceLink():
                return True
            case _:  # the other fixes edit a binary, which must not be damaged
                return not self._plan.original.binaries[fix.binary].defects

    def apply(self, fix: AutoFix, rule: str) -> None:
        """Add a fix's edits to the plan."""
        match fix:
            case AddSearchPath():
                self._reach_library(fix, rule)
            case DropPaths():
                self._drop_paths(fix, rule)
            case ClearExecstack():
                self._update_change(fix.binary, rule, clear_stack=True)
            case AddNeed():
                self._update_change(fix.binary, rule, add=(*self._change_so_far(fix.binary).add, fix.library))
            case DropNeed():
                self._update_change(fix.binary, rule, remove=(*self._change_so_far(fix.binary).remove, fix.library))
            case MakeExecutable():
                self._plan.made_executable.add(fix.member)
                self._plan.add_reason(fix.member, rule)
            case ReplaceLink():
                self._plan.replace_link(fix.member, fix.target)
                self._plan.add_reason(fix.member, rule)
            case UseSystemDriver():
                self._use_system_driver(fix, rule)
            case Require():
                self._require(self._raise_to_build_cuda(fix), rule)
            case Retag():
                self._retag(fix, rule)
            case Preload():
                self._preload(fix, rule)
            case FindDlls():
                self._find_dlls(fix, rule)

    @cached_property
    def _entry_modules(self) -> list[dll_loader.EntryModule]:
        """Return the modules that can import the DLL loader, except those whose file a dependency installs too."""
        dependencies_paths: set[str] = set()
        for listing in self._context.environment.listings.values():
            dependencies_paths.update(listing.installed)
        return dll_loader.find_entry_modules(self._plan.original, dependencies_paths)

    def _change_so_far(self, member: str) -> Change:
        return self._plan.changes.get(member, Change())

    def _update_change(self, member: str, rule: str, **fields: Any) -> None:
        """Set these fields of the `Change` that is planned for a binary."""
        self._plan.changes[member] = replace(self._change_so_far(member), **fields)
        self._plan.add_reason(member, rule)

    def _reach_library(self, fix: AddSearchPath, rule: str) -> None:
        """Add the library's folder to the binary's DT_RPATH, which ld.so searches before LD_LIBRARY_PATH.

        If a dependency with a DT_RUNPATH is what needs the library, ld.so ignores that DT_RPATH. So when `fix.link` is
        set, the library is also added to the binary's own DT_NEEDED.
        """
        binary = self._plan.predict_binary(fix.binary)
        search_path = tuple(dict.fromkeys((*binary.search_path, fix.folder)))
        self._update_change(fix.binary, rule, search_path=search_path, runpath=False)
        if not fix.link or fix.library in binary.needs:
            return
        self._update_change(fix.binary, rule, add=(*self._change_so_far(fix.binary).add, fix.library))
        if fix.package != self._plan.original.listing.name:
            self._require(Require(fix.package), rule)  # an older version of the dependency may not bring it

    def _drop_paths(self, fix: DropPaths, rule: str) -> None:
        binary = self._plan.predict_binary(fix.binary)
        kept_entries = tuple(entry for entry in binary.search_path if entry not in fix.entries)
        # `Change.runpath` is a switch for DT_RUNPATH instead of DT_RPATH. Keep the kind that the binary has.
        self._update_change(fix.binary, rule, search_path=kept_entries, runpath=binary.runpath is not None)

    def _use_system_driver(self, fix: UseSystemDriver, rule: str) -> None:
        """Remove a bundled copy of the driver, and have each binary that needs the copy need the system's instead."""
        binaries = self._plan.original.binaries
        names_of_copy = {fix.binary.rpartition("/")[2], binaries[fix.binary].soname}
        self._plan.removed.add(fix.binary)
        self._plan.add_reason(fix.binary, rule)
        for member, binary in binaries.items():
            names_to_replace = {_fold_case(name, binary) for name in names_of_copy} - {fix.library}
            needs_to_replace = [need for need in binary.all_needs if _fold_case(need, binary) in names_to_replace]
            if needs_to_replace:
                renames = dict.fromkeys(sorted(needs_to_replace), fix.library)
                self._update_change(member, rule, rename=self._change_so_far(member).rename | renames)

    def _require(self, fix: Require, rule: str) -> None:
        target = self._context.wheel_context.target
        extras = self._context.environment.extras
        self._plan.requires = requirements.apply_fix(self._plan.requires, fix, target, extras)
        self._plan.add_reason(self._plan.metadata_member, rule)

    def _raise_to_build_cuda(self, fix: Require) -> Require:
        """Raise a fix's lower bound to the package's version in the CUDA that built the wheel, if a release fits.

        This is the safer bound: an older library may have every symbol and still behave differently.
        """
        build_cuda = self._find_oldest_build_cuda()
        if not build_cuda or self._options.bounds != LowerBoundPolicy.BUILD:  # only `--bounds build` asks for this
            return fix
        lowest = releases.first_version(fix.package, build_cuda)
        if not lowest or Version(lowest) <= Version(fix.lowest or "0"):
            return fix
        # Keep the fix as it is unless some release meets both the raised bound and all the other requirements.
        environment = self._context.environment
        allowed = environment.allowed(fix.package) & SpecifierSet(f">={lowest}")
        if fix.below:
            allowed &= SpecifierSet(f"<{fix.below}")
        if not environment.resolver.releases(fix.package, allowed):
            return fix
        return replace(fix, lowest=lowest)

    def _find_oldest_build_cuda(self) -> str:
        """Return the oldest CUDA that any of the wheel's binaries was built with, or "" if no binary records it."""
        versions = [cuda_majors.compiler_release(binary) for binary in self._plan.original.binaries.values()]
        return min((version for version in versions if version), key=version_tuple, default="")

    def _retag(self, fix: Retag, rule: str) -> None:
        self._plan.filename = metadata.retagged_name(self._plan.filename, fix.platform)
        self._plan.add_reason(self._plan.wheel_member, rule)

    def _preload(self, fix: Preload, rule: str) -> None:
        new_paths = [installed_path(file) for file in fix.files]
        self._plan.preload = list(dict.fromkeys((*self._plan.preload, *new_paths)))
        for init in self._plan.find_preloader_packages().values():
            self._plan.add_reason(init, rule)

    def _find_dlls(self, fix: FindDlls, rule: str) -> None:
        # The DLL loader either loads the DLLs itself, or has Windows search their folders.
        planned = self._plan.dlls_to_load if fix.load else self._plan.dlls_to_search_beside
        planned += [file for file in fix.files if file not in planned]
        self._plan.entry_modules = self._entry_modules
        for entry_module in self._entry_modules:
            self._plan.add_reason(entry_module.member, rule)


def _fold_case(library_name: str, binary: Binary) -> str:
    """Return a library's name as the loader of this binary compares it. Windows ignores case."""
    if binary.format == BinaryFormat.PE:
        return library_name.lower()
    return library_name
