"""Read an ELF file into a `Binary`: the libraries it needs, its search paths, its symbols and its device code.

Device code is CUDA's code for GPUs. It is stored in "fatbins", each of which holds "images" for several GPUs.
"""

import io
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import BinaryIO

from cuwheel.binary import fatbin, numpy_texts
from cuwheel.binary.elf import constants as elf
from cuwheel.binary.elf import demands, symbols
from cuwheel.binary.elf.layout import ElfLayout
from cuwheel.binary.facts import Binary, BinaryFormat, Image, VersionNeed
from cuwheel.binary.source import ByteSource, DamagedBinaryError, as_source

_MACHINES = {
    elf.EM_386: "i686",
    elf.EM_PPC64: "ppc64le",
    elf.EM_S390: "s390x",
    elf.EM_ARM: "armv7l",
    elf.EM_X86_64: "x86_64",
    elf.EM_AARCH64: "aarch64",
    elf.EM_RISCV: "riscv64",
}
_ALWAYS_32_BIT = (elf.EM_386, elf.EM_ARM)
_DEVICE_MACHINES = (elf.EM_CUDA, elf.EM_AMDGPU, elf.EM_BPF)  # to the host's loader, such a file is data
_IDENTIFICATION = "<4xBB10xHH"  # EI_CLASS, EI_DATA, e_type and e_machine, which every kind of ELF file has in one place
_START_OF_64_BIT_FILE = elf.MAGIC + bytes([elf.ELFCLASS64, elf.ELFDATA2LSB])
_VARIABLE_TYPES = (elf.STT_OBJECT, elf.STT_COMMON, elf.STT_TLS)
_FATBIN_SECTION = ".nv_fatbin"
_RELOCATABLE_FATBIN_SECTION = "__nv_relfatbin"

_SUFFIX = re.compile(rb"\.so")  # for a text this short, a regex is twice as quick as `find`
# The two halves of a library's name, around its `.so`. It may be a template for printf, as `libnvrtc.so.%d` is.
_NAME_START = re.compile(rb"lib[\w%+.-]*\Z")
_NAME_END = re.compile(rb"\.so(?:\.[\w%]*)*(?![\w])\0?")
_LONGEST_NAME = 100
_CHUNK_SIZE = 1 << 22


def read(file: BinaryIO | ByteSource) -> Binary | None:
    """Return a record of the file, or None if ld.so would never load it: an object file, GPU code or a static program.

    Damage is listed in `defects`, and never raised. For a big-endian or 32-bit file, only the machine is read.
    """
    source = as_source(file)
    machine = "unknown"
    try:
        elf_class, byte_order, file_type, machine_number = source.unpack(_IDENTIFICATION, 0, "header")
        if byte_order == elf.ELFDATA2MSB:
            return Binary(BinaryFormat.ELF, "a big-endian machine")
        if file_type not in (elf.ET_EXEC, elf.ET_DYN) or machine_number in _DEVICE_MACHINES:
            return None
        machine = _MACHINES.get(machine_number, f"ELF machine {machine_number}")
        if elf_class != elf.ELFCLASS64:
            if machine_number not in _ALWAYS_32_BIT:
                machine = f"32-bit {machine}"
            return Binary(BinaryFormat.ELF, machine)
        layout = ElfLayout(source)
        dynamic_segment = layout.segment(elf.PT_DYNAMIC)
        if dynamic_segment is None or not dynamic_segment.size:
            return None
        binary = demands.with_demands(_read_linking_facts(layout, machine), layout)
        return _with_fatbins(binary, layout)
    except DamagedBinaryError as error:
        return Binary(BinaryFormat.ELF, machine, defects=(str(error),))


def read_needs(path: str) -> tuple[list[str], bool]:
    """Return the libraries that a file needs, and whether it has device code. This is quick, as it reads no symbols.

    Return `([], False)` for a file that is unreadable or is not 64-bit ELF.
    """
    try:
        with open(path, "rb") as stream:
            if stream.read(len(_START_OF_64_BIT_FILE)) != _START_OF_64_BIT_FILE:
                return [], False
            layout = ElfLayout(ByteSource(stream))
            needs = list(layout.needed())
            has_device_code = any(name == _FATBIN_SECTION for name, _ in layout.sections)
            return needs, has_device_code
    except (OSError, DamagedBinaryError):
        return [], False


def imported_variables(file: BinaryIO) -> set[str]:
    """Return the imported symbols that are data rather than functions."""
    layout = ElfLayout(ByteSource(file))
    return {
        layout.string(name_offset)
        for name_offset, info, section_number in layout.symbols
        if section_number == elf.SHN_UNDEF and info & elf.STT_MASK in _VARIABLE_TYPES
    }


def fatbin_sections(source: ByteSource) -> tuple[list[tuple[int, int]], list[tuple[int, int]]]:
    """Return the start and end of the sections of linked fatbins, and of those that can be linked at run time."""
    layout = ElfLayout(source)
    if not layout.sections:
        return [], []
    # With section headers these regions are exact. Without them they would be whole segments, so none is returned.
    linked = _regions_of_section(layout, _FATBIN_SECTION)
    relocatable = _regions_of_section(layout, _RELOCATABLE_FATBIN_SECTION)
    return list(linked), list(relocatable)


def fatbins_in(file: BinaryIO) -> Iterator[tuple[int, int, tuple[Image, ...]]]:
    """Return the offset, size and images of each fatbin in the file. The file must stay open while they are read."""
    layout = ElfLayout(ByteSource(file))
    return fatbin.locate(layout.source, _fatbin_offsets(layout))


def relocatable_fatbins_in(file: BinaryIO) -> Iterator[tuple[int, int, tuple[Image, ...]]]:
    """Return the same as `fatbins_in`, for the fatbins that the driver can link at run time."""
    layout = ElfLayout(ByteSource(file))
    return fatbin.locate(layout.source, _relocatable_fatbin_offsets(layout))


def is_program(start: bytes) -> bool:
    """Return whether a file that starts with these bytes is a program. Unlike `read`, this knows static programs."""
    if not start.startswith(_START_OF_64_BIT_FILE):
        return False
    source = ByteSource(io.BytesIO(start))
    try:
        _, _, file_type, machine_number = source.unpack(_IDENTIFICATION, 0, "header")
        if machine_number in _DEVICE_MACHINES:
            return False
        return bool(file_type == elf.ET_EXEC or ElfLayout(source).segment(elf.PT_INTERP))
    except DamagedBinaryError:
        return False


def _read_linking_facts(layout: ElfLayout, machine: str) -> Binary:
    soname = _string_of_tag(layout, elf.DT_SONAME)
    rpath = _search_path(layout, elf.DT_RPATH)
    runpath = _search_path(layout, elf.DT_RUNPATH)
    # `unique_locale_ids` counts exports such as std::num_put<char>::id, of which a process has only one.
    imports, exports, imports_dlopen, unique_locale_ids = symbols.read(layout)
    texts = _library_names_in_constants(layout) if imports_dlopen else set()
    is_pie_program = layout.segment(elf.PT_INTERP) is not None and soname is None
    return Binary(
        format=BinaryFormat.ELF,
        machine=machine,
        executable=layout.type == elf.ET_EXEC or is_pie_program,
        soname=soname or "",
        needs=layout.needed(),
        rpath=rpath,
        runpath=runpath,
        imports=imports,
        exports=exports,
        version_needs=tuple(_version_needs(layout)),
        version_definitions=_defined_versions(layout),
        versioned=elf.DT_VERSYM in layout.tags,
        executable_stack=_has_executable_stack(layout, machine),
        mentions=tuple(sorted({text.rstrip(".\0") for text in texts})),
        defects=tuple(_segment_defects(layout)),
        # The strings that show how the file gets at NumPy's C API.
        numpy_texts=numpy_texts.find(layout.source, _regions_of_section(layout, ".rodata"), imports),
        # `mentions` are the libraries that its strings name, and the bare ones have no version after their `.so`.
        bare_mentions=_names_without_version(texts),
        unique_locale_ids=unique_locale_ids,
    )


def _with_fatbins(binary: Binary, layout: ElfLayout) -> Binary:
    """Add the device code. If it is damaged, record a defect and keep the rest of the record."""
    try:
        device_code = fatbin.read(layout.source, _fatbin_offsets(layout), _relocatable_fatbin_offsets(layout))
        return replace(binary, fatbins=device_code.fatbins, device_bytes=device_code.sizes)
    except DamagedBinaryError as error:
        return replace(binary, defects=(*binary.defects, str(error)))


def _string_of_tag(layout: ElfLayout, tag: int) -> str | None:
    if tag not in layout.tags:
        return None
    return layout.string(layout.tags[tag])


def _search_path(layout: ElfLayout, tag: int) -> tuple[str, ...] | None:
    """Return the entries of DT_RPATH or DT_RUNPATH, or None if the file lacks the tag."""
    text = _string_of_tag(layout, tag)
    if text is None:
        return None
    if not text:
        return ()
    return tuple(text.split(":"))


def _version_needs(layout: ElfLayout) -> Iterator[VersionNeed]:
    for requirement in layout.version_requirements():
        library = layout.string(requirement.library_name)
        version = layout.string(requirement.version_name)
        yield VersionNeed(library, version, requirement.weak)


def _defined_versions(layout: ElfLayout) -> tuple[str, ...] | None:
    if elf.DT_VERDEF not in layout.tags:
        return None
    return tuple(layout.string(definition.names[0]) for definition in layout.version_definitions())


def _has_executable_stack(layout: ElfLayout, machine: str) -> bool:
    stack = layout.segment(elf.PT_GNU_STACK)
    if stack is None:
        return machine == "x86_64"  # without the header, x86-64 gets an executable stack and aarch64 does not
    return bool(stack.flags & elf.PF_X)


def _segment_defects(layout: ElfLayout) -> Iterator[str]:
    """Yield each fault in the program headers that would keep the file from loading."""
    if layout.stated_program_header_size != elf.PROGRAM_HEADER_SIZE:
        yield "its header gives the wrong size for a segment's entry"
    for segment in layout.segments:
        if segment.type != elf.PT_LOAD:
            continue
        if (segment.address - segment.offset) % elf.PAGE_SIZE:
            yield f"the segment at {segment.address:#x} is not aligned with its file offset {segment.offset:#x}"
        if segment.size and segment.offset + segment.size > layout.source.size:
            yield f"the segment at {segment.address:#x} lies past the end of the file"


def _regions_of_section(layout: ElfLayout, section_name: str) -> list[tuple[int, int]]:
    """Return the start and end in the file of each section of this name.

    Without section headers, return the read-only segments, which may contain the section. The regions are cut so
    that they do not overlap, or a damaged file could have the same bytes read again and again.
    """
    extents = []
    for name, section in layout.sections:
        if name == section_name and section.type != elf.SHT_NOBITS:
            extents.append((section.offset, section.size))
    if not layout.sections:
        for segment in layout.segments:
            if segment.type == elf.PT_LOAD and not segment.flags & elf.PF_W:
                extents.append((segment.offset, segment.size))
    regions = []
    previous_end = 0
    for start, size in sorted(extents):
        end = min(start + size, layout.source.size)
        if end > previous_end:
            regions.append((max(start, previous_end), end))
            previous_end = end
    return regions


def _library_names_in_constants(layout: ElfLayout) -> set[str]:
    """Return the texts such as `libfoo.so.1` in .rodata, which the file may pass to dlopen.

    A text keeps a last dot, to which a version may be added, and the NUL if the string ends with it.
    """
    names: set[str] = set()
    for start, end in _regions_of_section(layout, ".rodata"):
        for offset in range(start, end, _CHUNK_SIZE):
            # A name may straddle two chunks, so each is read with a margin on both sides.
            margin = min(offset - start, _LONGEST_NAME)
            size = margin + min(_CHUNK_SIZE + _LONGEST_NAME, end - offset)
            data = layout.source.read(offset - margin, size, "constants")
            names.update(_library_names_in_chunk(data, margin))
    return names


def _names_without_version(texts: set[str]) -> tuple[str, ...]:
    """Return the names that end in `.so`, and to which no other text adds a version."""
    names = {text.removesuffix("\0") for text in texts if text.endswith(".so\0")}
    with_version = {text.partition(".so.")[0] + ".so" for text in texts if ".so." in text}
    return tuple(sorted(names - with_version))


def _library_names_in_chunk(data: bytes, chunk_start: int) -> Iterator[str]:
    """Yield each name whose `.so` starts in the chunk. That is sought first, as it is the rarest part of a name."""
    for suffix in _SUFFIX.finditer(data, chunk_start):
        dot = suffix.start()
        if dot >= chunk_start + _CHUNK_SIZE:
            return
        name_start = _NAME_START.search(data, max(dot - _LONGEST_NAME, 0), dot)
        name_end = _NAME_END.match(data, dot)
        if name_start and name_end:
            yield (name_start[0] + name_end[0]).decode()


def _fatbin_offsets(layout: ElfLayout) -> Iterator[int]:
    # Without section headers a region is a whole segment, where something that only looks like a fatbin is no damage.
    regions_hold_only_fatbins = bool(layout.sections)
    for start, end in _regions_of_section(layout, _FATBIN_SECTION):
        yield from fatbin.find(layout.source, start, end, strict=regions_hold_only_fatbins)


def _relocatable_fatbin_offsets(layout: ElfLayout) -> Iterator[int]:
    if not layout.sections:  # `_fatbin_offsets` then yields them all
        return
    for start, end in _regions_of_section(layout, _RELOCATABLE_FATBIN_SECTION):
        yield from fatbin.find(layout.source, start, end)
