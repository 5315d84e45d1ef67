"""Slim one ELF or PE file: decide whether it may be touched, repack a copy of it, and verify that.

Device code is stored in fatbins, each with an "image" of the same kernels for several GPUs. Code that is compiled with
`-rdc=true` also leaves "relocatable" fatbins in a section of their own, which the driver may link at run time.

A `Binary` is what was read from the file earlier. `AllowedChanges` says which changes may be made: its `gpus` are the
"promised" ones, on which the wheel must run, and images that none of them uses are dropped.
"""

import shutil
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.binary import elf, pe
from cuwheel.binary.facts import Binary, BinaryFormat, Image
from cuwheel.binary.source import ByteSource
from cuwheel.catalog import libraries
from cuwheel.catalog.gpus import Gpu
from cuwheel.slim import debug_sections, pe_header, repacking
from cuwheel.slim.options import SlimOptions
from cuwheel.slim.repacking import RepackPlan
from cuwheel.slim.verify import AllowedChanges, verify_slimmed
from cuwheel.util.text import count_with_noun


@dataclass
class SlimmedBinary:
    """What became of a binary."""

    dropped: Collection[Image] = ()
    is_recompressed: bool = False
    is_stripped: bool = False
    possible_saving: int = 0  # the bytes of the wheel that Zstandard would save, if it was not allowed
    left_alone: list[str] = field(default_factory=list)  # why the binary, or some of its fatbins, were not touched

    @property
    def is_changed(self) -> bool:
        """Return whether it has a slimmed copy."""
        return bool(self.dropped) or self.is_recompressed or self.is_stripped


def slim_binary(
    original: Path, destination: Path, binary: Binary, allowed: AllowedChanges, options: SlimOptions
) -> SlimmedBinary:
    """Write a slimmed copy of a binary, unless there is nothing to do. Raise DamagedBinaryError if it is damaged."""
    with original.open("rb") as stream:
        source = ByteSource(stream)
        if reason := _find_reason_to_leave(source, binary, options):
            return SlimmedBinary(left_alone=[reason])
        plan = _plan(source, binary, allowed.gpus)
        outcome = SlimmedBinary(left_alone=_describe_not_understood(plan), dropped=plan.dropped)
        if binary.fatbins and not plan.fatbins and not plan.not_understood:
            outcome.left_alone.append("no section header says where its device code is")
        # `plan.compressible` is the code that stays and has no Zstandard yet. `slim_level` is the compression level.
        if not allowed.zstd:
            outcome.possible_saving = repacking.estimate_saving(source, plan.compressible, options.slim_level)
        debug = debug_sections.find(source) if allowed.strip_debug and binary.format == BinaryFormat.ELF else {}
        outcome.is_stripped = bool(debug)
        if not outcome.is_changed and not (allowed.zstd and plan.compressible):
            return outcome

        shutil.copyfile(original, destination)
        with destination.open("r+b") as copy:
            outcome.is_recompressed = repacking.repack(source, plan, options.slim_level if allowed.zstd else None, copy)
            debug_sections.empty(debug, copy)
            if binary.signed:
                pe_header.remove_signature(copy)
            if binary.format == BinaryFormat.PE:
                pe_header.update_checksum(copy)
    if outcome.is_changed:
        verify_slimmed(original, destination, binary.format, allowed)
    return outcome


def _find_reason_to_leave(source: ByteSource, binary: Binary, options: SlimOptions) -> str:
    """Return why a binary must stay as it is, or an empty string."""
    if binary.defects:
        return f"it is damaged: {binary.defects[0]}"
    # `linked_as` is the name that the linker gave a DLL. It and ELF's symbol versions identify even a renamed copy.
    if libraries.identify_binary(binary.soname or binary.linked_as, binary.version_definitions):
        return "it is one of NVIDIA's libraries"
    if binary.signed and pe_header.insists_on_signature(source):
        return "it is signed, and Windows would not load it without that"
    if binary.signed and not options.drop_signature:
        return "it is signed; give --drop-signature, then sign it again"
    return ""


def _plan(source: ByteSource, binary: Binary, promised: Collection[Gpu]) -> RepackPlan:
    find_sections = pe.fatbin_sections if binary.format == BinaryFormat.PE else elf.fatbin_sections
    linked, relocatable = find_sections(source)
    plan = RepackPlan()
    for start, end in linked:
        plan.add_section(source, start, end, promised)
    # Nothing says which linked fatbin a relocatable one belongs to, so none of its images is known to be unused.
    for start, end in relocatable:
        plan.add_section(source, start, end, promised=())
    return plan


def _describe_not_understood(plan: RepackPlan) -> list[str]:
    """Return a phrase for each kind of fatbin that is not understood."""
    offsets_by_oddity: dict[str, list[int]] = {}
    for offset, oddity in plan.not_understood.items():
        offsets_by_oddity.setdefault(oddity, []).append(offset)
    return [
        f"{count_with_noun(len(offsets), 'fatbin')} with {oddity}, from offset {offsets[0]:#x}"
        for oddity, offsets in offsets_by_oddity.items()
    ]
