"""A list of edits to one wheel. It can be applied to the wheel's facts as well as to the wheel."""

import posixpath
from dataclasses import dataclass, field, replace

from cuwheel.binary import change as changes
from cuwheel.binary.change import Change
from cuwheel.binary.facts import Binary
from cuwheel.importscan import generated, script
from cuwheel.results import Edit
from cuwheel.wheel import dll_loader, metadata, preloader
from cuwheel.wheel.archive import Archive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.listing import installed_path
from cuwheel.wheel.rewrite import Rewrite


@dataclass
class Plan:
    original: WheelFacts
    filename: str
    requires: tuple[str, ...]
    binaries: dict[str, Change] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)
    preload: list[str] = field(default_factory=list)
    dlls_beside: list[str] = field(default_factory=list)  # for the Windows loader's two lists
    dlls_to_load: list[str] = field(default_factory=list)
    hosts: list[dll_loader.Host] = field(default_factory=list)  # the modules that run that loader
    reasons: dict[str, list[str]] = field(default_factory=dict)  # by member: the rules that the edits answer

    @classmethod
    def empty(cls, wheel: WheelFacts) -> "Plan":
        return cls(wheel, wheel.listing.filename, wheel.listing.requires)

    def binary(self, member: str) -> Binary:
        """As it will be."""
        binary = self.original.binaries[member]
        return self.binaries[member].applied(binary) if member in self.binaries else binary

    def because(self, member: str, reason: str) -> None:
        if reason not in self.reasons.setdefault(member, []):
            self.reasons[member].append(reason)

    def dist_info(self, name: str) -> str:
        return f"{self.original.listing.dist_info}/{name}"

    @property
    def packages(self) -> dict[str, str]:
        """The outermost packages, which can take the preloader, with their `__init__.py`."""
        members = {
            installed_path(member): member for member in self.original.listing.files if member.endswith("/__init__.py")
        }
        paths = {root: root.replace(".", "/") + "/__init__.py" for root in self.original.script.roots}
        found = {root: members[path] for root, path in paths.items() if path in members}
        holding = {
            root: init
            for root, init in found.items()
            if any(m.startswith(init.removesuffix("__init__.py")) for m in self.original.binaries)
        }
        return holding or found

    def facts(self) -> WheelFacts:
        wheel = self.original
        files = {member: content for member, content in wheel.listing.files.items() if member not in self.removed}
        modules = dict(wheel.script.modules)
        for root in self.packages if self.preload else ():
            paths = (path.split("/") for path in self.preload)
            steps = (script.Step(script.OPEN, (parts[-1],), tuple(parts[:-1])) for parts in paths)
            modules[root] = (*steps, *modules.get(root, ()))
        for host in self.hosts:
            name = f"{host.module}.{generated.MODULE}" if host.stands_in else host.module
            modules[name] = (*generated.steps(self.dlls_beside, self.dlls_to_load), *modules.get(name, ()))
        return replace(
            wheel,
            listing=replace(wheel.listing, filename=self.filename, requires=self.requires, files=files),
            binaries={member: self.binary(member) for member in wheel.binaries if member not in self.removed},
            script=replace(wheel.script, modules=modules),
        )

    def edits(self) -> list[Edit]:
        listing = self.original.listing
        described = [
            (member, text)
            for member, change in self._effective().items()
            for text in changes.describe(self.original.binaries[member], change)
        ]
        described += [(member, "remove it") for member in sorted(self.removed)]
        described += [
            (self.dist_info("METADATA"), f"require {line}") for line in self.requires if line not in listing.requires
        ]
        described += [(self.dist_info("WHEEL"), f"rename the wheel to {self.filename}")] * (
            self.filename != listing.filename
        )
        described += [(init, f"preload {', '.join(self.preload)}") for init in self.packages.values() if self.preload]
        folders = ", ".join(dict.fromkeys(posixpath.dirname(path) or "." for path in self.dlls_beside))
        for host in self.hosts:
            described += [(host.member, f"search {folders} for DLLs")] if folders else []
            described += [(host.member, f"preload {', '.join(self.dlls_to_load)}")] if self.dlls_to_load else []
        return [Edit(member, text, ", ".join(self.reasons.get(member, ()))) for member, text in described]

    def rewrite(self, archive: Archive) -> Rewrite:
        listing, files = self.original.listing, {}
        if self.requires != listing.requires:
            member = self.dist_info("METADATA")
            files[member] = metadata.with_field(archive.read(member), "Requires-Dist", self.requires)
        if self.filename != listing.filename:
            member = self.dist_info("WHEEL")
            files[member] = metadata.with_tags_of(archive.read(member), self.filename)
        for init in self.packages.values() if self.preload else ():
            member = init.replace("__init__.py", f"{preloader.MODULE}.py")
            files[init] = preloader.hooked(archive.read(init), init)
            files[member] = preloader.source(self.preload, archive.read(member) if member in archive.members else b"")
        for host in self.hosts:
            files.update(host.files(archive, self.dlls_beside, self.dlls_to_load))
        return Rewrite(self.filename, self._effective(), files, self.removed)

    def _effective(self) -> dict[str, Change]:
        originals = self.original.binaries
        return {
            m: change
            for m, change in sorted(self.binaries.items())
            if m not in self.removed and any(changes.describe(originals[m], change))
        }
