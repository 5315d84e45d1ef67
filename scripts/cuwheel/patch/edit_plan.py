"""Collect the edits to one wheel. A plan can be applied to the wheel's facts, to check it, as well as to the wheel.

A member is a file in the wheel, named by its path there. Two kinds of module can be generated into a wheel, to run
when it is imported: the preloader on Linux, and the DLL loader on Windows.

A wheel's "facts" are the record of what was read from it. Their `script` is an outline of its Python code, as steps
such as "dlopen this". On Windows, an extension module gets a "stand-in": a new package that runs the DLL loader first.

The facts' `listing` holds the wheel's file names and requirements. A `Change` is the set of edits to one binary, and
its `apply_to` only predicts the edited binary's facts. An `Edit` is one line of the report. A `Rewrite` lists the files
to change, add and remove when the new wheel is written.
"""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from cuwheel.binary.change import Change, describe_change
from cuwheel.binary.facts import Binary
from cuwheel.importscan import Script, generated
from cuwheel.importscan.script import ScriptStep, StepKind
from cuwheel.results import Edit
from cuwheel.wheel import metadata, preloader
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.dll_loader import EntryModule
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import installed_path
from cuwheel.wheel.rewrite import Rewrite


@dataclass
class EditPlan:
    """A wheel and the edits planned for it. The code that plans the edits fills in the fields."""

    original: WheelFacts
    filename: str  # the new wheel's file name
    requires: tuple[str, ...]  # the new wheel's Requires-Dist lines
    changes: dict[str, Change] = field(default_factory=dict)  # member -> the edit to that binary
    removed: set[str] = field(default_factory=set)  # the members to leave out
    made_executable: set[str] = field(default_factory=set)  # the members that get the permission to run
    copies: dict[str, str] = field(default_factory=dict)  # a member that was a symlink -> the member to copy over it
    preload: list[str] = field(default_factory=list)  # the preloader's libraries, as paths relative to site-packages
    dlls_to_search_beside: list[str] = field(default_factory=list)  # the DLL loader has Windows search their folders
    dlls_to_load: list[str] = field(default_factory=list)  # the DLL loader loads these itself
    entry_modules: list[EntryModule] = field(default_factory=list)  # the modules that import the DLL loader
    reasons: dict[str, list[str]] = field(default_factory=dict)  # member -> why it is edited, as the names of rules

    @classmethod
    def empty(cls, wheel: WheelFacts) -> "EditPlan":
        """Make a plan that changes nothing."""
        return cls(wheel, wheel.listing.filename, wheel.listing.requires)

    @property
    def metadata_member(self) -> str:
        """Return the path of METADATA in the wheel."""
        return f"{self.original.listing.dist_info}/METADATA"

    @property
    def wheel_member(self) -> str:
        """Return the path of the WHEEL file, which holds the tags, in the wheel."""
        return f"{self.original.listing.dist_info}/WHEEL"

    def add_reason(self, member: str, reason: str) -> None:
        """Note why a member is edited."""
        reasons = self.reasons.setdefault(member, [])
        if reason not in reasons:
            reasons.append(reason)

    def replace_link(self, member: str, target: str) -> None:
        """Make a member a copy of another. It counts as part of `original` from now on, so it can be edited too."""
        self.copies[member] = target
        binaries = dict(self.original.binaries)
        if target in binaries:
            binaries[member] = binaries[target]
        # `texts` has the members that hold only a line of text, as a packed symlink does.
        texts = {other: text for other, text in self.original.texts.items() if other != member}
        self.original = replace(self.original, binaries=binaries, texts=texts)

    def find_preloader_packages(self) -> dict[str, str]:
        """Return the packages that would import the preloader, each with its `__init__.py`.

        These are the outermost packages that hold a binary or, if none does, all the outermost packages.
        """
        init_members = [member for member in self.original.listing.files if member.endswith("/__init__.py")]
        inits_by_path = {installed_path(member): member for member in init_members}
        outermost = {}
        with_binaries = {}
        for package in self.original.script.roots:  # the top-level modules
            init = inits_by_path.get(package.replace(".", "/") + "/__init__.py")
            if init is None:
                continue
            outermost[package] = init
            folder = init.removesuffix("__init__.py")
            if any(member.startswith(folder) for member in self.original.binaries):
                with_binaries[package] = init
        return with_binaries or outermost

    def predict_binary(self, member: str) -> Binary:
        """Return the facts that a binary will have."""
        binary = self.original.binaries[member]
        if member not in self.changes:
            return binary
        return self.changes[member].apply_to(binary)

    def predict_facts(self) -> WheelFacts:
        """Return the facts that the wheel will have, without touching it."""
        wheel = self.original
        files = {member: checksum for member, checksum in wheel.listing.files.items() if member not in self.removed}
        return replace(
            wheel,
            listing=replace(wheel.listing, filename=self.filename, requires=self.requires, files=files),
            binaries={member: self.predict_binary(member) for member in wheel.binaries if member not in self.removed},
            script=self._predict_script(),
            # `unrunnable` has the programs that lack the permission to run.
            unrunnable=tuple(program for program in wheel.unrunnable if program.member not in self.made_executable),
        )

    def describe_edits(self) -> list[Edit]:
        """Return the edits as they are reported, each with its reasons."""
        return [
            Edit(member, description, ", ".join(self.reasons.get(member, ())))
            for member, description in (*self._describe_file_edits(), *self._describe_generated_modules())
        ]

    def to_rewrite(self, archive: WheelArchive) -> Rewrite:
        """Return what `rewrite.write` needs to carry the plan out. `archive` is the original wheel."""
        files = {}
        if self.requires != self.original.listing.requires:
            old_metadata = archive.read(self.metadata_member)
            files[self.metadata_member] = metadata.with_field(old_metadata, "Requires-Dist", self.requires)
        if self.filename != self.original.listing.filename:
            files[self.wheel_member] = metadata.retagged_wheel_file(
                archive.read(self.wheel_member), self.original.listing.filename, self.filename, archive.members
            )
        for init in self._packages_that_preload().values():
            files[init] = preloader.insert_import(archive.read(init), init)
            preloader_member = init.replace("__init__.py", f"{preloader.MODULE}.py")
            old_preloader = archive.read(preloader_member) if preloader_member in archive.members else b""
            files[preloader_member] = preloader.generate_module(self.preload, old_preloader)
        for entry_module in self.entry_modules:
            files.update(entry_module.generate_files(archive, self.dlls_to_search_beside, self.dlls_to_load))
        return Rewrite(
            self.filename,
            binaries=self._effective_changes(),
            files=files,
            removed=self.removed,
            copies=self.copies,
            made_executable=self.made_executable,
        )

    def _packages_that_preload(self) -> dict[str, str]:
        """Return the packages that get the preloader, which is none if there is nothing to preload."""
        if not self.preload:
            return {}
        return self.find_preloader_packages()

    def _effective_changes(self) -> dict[str, Change]:
        """Return the changes that really alter a binary which stays in the wheel, sorted by member."""
        effective = {}
        for member in sorted(self.changes):
            if member not in self.removed and any(
                describe_change(self.original.binaries[member], self.changes[member])
            ):
                effective[member] = self.changes[member]
        return effective

    def _predict_script(self) -> Script:
        """Return what the wheel's modules will do on import. The steps of the generated modules come first."""
        steps_by_module = dict(self.original.script.modules)
        preloader_steps = []
        for path in self.preload:
            *folders, filename = path.split("/")
            preloader_steps.append(ScriptStep(StepKind.OPEN, (filename,), tuple(folders)))
        for package in self._packages_that_preload():
            steps_by_module[package] = (*preloader_steps, *steps_by_module.get(package, ()))

        dll_loader_steps = generated.make_steps(self.dlls_to_search_beside, self.dlls_to_load)
        for entry_module in self.entry_modules:
            module = entry_module.module
            if entry_module.is_stand_in:  # its own name is taken by the extension module that it stands in for
                module = f"{module}.{generated.DLL_LOADER_MODULE}"
            steps_by_module[module] = (*dll_loader_steps, *steps_by_module.get(module, ()))
        return replace(self.original.script, modules=steps_by_module)

    def _describe_file_edits(self) -> Iterator[tuple[str, str]]:
        """Yield the member and a description for each edit to a binary or to the metadata."""
        for member, target in sorted(self.copies.items()):
            yield member, f"replace it by a copy of {target}"
        for member in sorted(self.made_executable):
            yield member, "make it executable"
        for member, change in self._effective_changes().items():
            for description in describe_change(self.original.binaries[member], change):
                yield member, description
        for member in sorted(self.removed):
            yield member, "remove it"
        for requirement in self.requires:
            if requirement not in self.original.listing.requires:
                yield self.metadata_member, f"require {requirement}"
        if self.filename != self.original.listing.filename:
            yield self.wheel_member, f"rename the wheel to {self.filename}"

    def _describe_generated_modules(self) -> Iterator[tuple[str, str]]:
        """Yield each member that is to import a generated module, and a description of what that does."""
        for init in self._packages_that_preload().values():
            yield init, f"preload {', '.join(self.preload)}"
        search_folders = dict.fromkeys(posixpath.dirname(path) or "." for path in self.dlls_to_search_beside)
        for entry_module in self.entry_modules:
            if search_folders:
                yield entry_module.member, f"search {', '.join(search_folders)} for DLLs"
            if self.dlls_to_load:
                yield entry_module.member, f"preload {', '.join(self.dlls_to_load)}"
