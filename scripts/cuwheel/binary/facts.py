"""Define the records that describe an ELF or PE file, so that nothing has to read the file a second time.

They are stored in the cache under their field names. CUDA's code for GPUs, or "device code", is stored in containers
called "fatbins". Each holds "images" of the same kernels for several GPU architectures.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

from cuwheel.util.enums import StrEnum

_FEWEST_NAMES_WORTH_KEEPING = 100


class BinaryFormat(StrEnum):
    """The file format of a native binary."""

    ELF = "elf"  # Linux
    PE = "pe"  # Windows


class ImageKind(StrEnum):
    """The form of a piece of CUDA device code."""

    SASS = "sass"  # machine code for a GPU
    PTX = "ptx"  # portable assembly, which the driver compiles when it is loaded


@dataclass(frozen=True)
class Symbols:
    """A group of imported or exported symbols that share one ELF symbol version, or one DLL."""

    text: str  # the names, one a line. A big library has 100,000, so they stay one string until they are used.
    version: str = ""
    library: str = ""  # for imports: the library that the version requirement names, or the DLL
    hidden: bool = False  # for exports: `name@V` rather than the default, `name@@V`
    weak: bool = False  # for imports: they may stay undefined

    @classmethod
    def of(cls, names: Iterable[str], version: str = "", library: str = "") -> "Symbols":
        """Make a group from its names."""
        return cls("\n".join(names), version, library)

    @cached_property
    def names(self) -> frozenset[str]:
        """Return the names as a set."""
        if not self.text:
            return frozenset()
        return frozenset(self.text.split("\n"))

    def remove_from(self, wanted: frozenset[str]) -> frozenset[str]:
        """Return the wanted names that this group lacks. Each simulated load asks again, so big answers are kept."""
        if wanted in self._remainders:
            return self._remainders[wanted]
        remainder = wanted
        if not wanted.isdisjoint(self.names):  # this is much quicker than a subtraction, and mostly enough
            remainder = wanted - self.names
        if len(wanted) >= _FEWEST_NAMES_WORTH_KEEPING:
            self._remainders[wanted] = remainder
        return remainder

    @cached_property
    def _remainders(self) -> dict[frozenset[str], frozenset[str]]:
        return {}


@dataclass(frozen=True)
class VersionNeed:
    """A symbol version that an ELF file requires of a library, such as GLIBC_2.28 of libc.so.6."""

    library: str
    version: str
    weak: bool = False  # ld.so only warns if it is absent


@dataclass(frozen=True)
class Forward:
    """A DLL's export `name` that is forwarded to `symbol` in another DLL. Either may be an ordinal, written `#7`."""

    name: str
    library: str
    symbol: str


@dataclass(frozen=True)
class Image:
    """One entry of a fatbin: machine code or PTX for one GPU architecture."""

    kind: ImageKind
    sm: int  # the architecture's number: 90 for sm_90
    suffix: str = ""  # "a" if it runs on that architecture only, "f" if on its family
    isa: str = ""  # for PTX: the version of the language, such as 8.4
    zstd: bool = False  # it is compressed with Zstandard

    @property
    def name(self) -> str:
        """Return nvcc's name for it, such as `sm_90a` or `compute_80`."""
        prefix = "sm" if self.kind == ImageKind.SASS else "compute"
        return f"{prefix}_{self.sm}{self.suffix}"


@dataclass(frozen=True)
class Fatbin:
    """A summary of all the fatbins in a binary that have the same set of images."""

    images: tuple[Image, ...]
    has_kernels: bool
    built_with: str = ""  # the CUDA release that compiled it; empty if that is not recorded


@dataclass(frozen=True)
class Binary:
    """A shared library or a program: its dependencies, its symbols and its device code."""

    format: BinaryFormat
    machine: str  # the CPU architecture, such as x86_64
    executable: bool = False  # a program rather than a library
    soname: str = ""
    needs: tuple[str, ...] = ()  # DT_NEEDED, or the DLLs of the import table
    rpath: tuple[str, ...] | None = None  # None without DT_RPATH
    runpath: tuple[str, ...] | None = None  # None without DT_RUNPATH
    imports: tuple[Symbols, ...] = ()
    exports: tuple[Symbols, ...] = ()
    version_needs: tuple[VersionNeed, ...] = ()
    version_definitions: tuple[str, ...] | None = None  # None without DT_VERDEF
    versioned: bool = False  # it has DT_VERSYM
    executable_stack: bool = False
    mentions: tuple[str, ...] = ()  # the library names among its strings, if it calls dlopen or LoadLibrary
    fatbins: tuple[Fatbin, ...] = ()
    defects: tuple[str, ...] = ()  # the ways in which the file is damaged, as messages
    delayed: tuple[Symbols, ...] = ()  # PE: imports that are bound at their first call. They are not in `needs`.
    forwards: tuple[Forward, ...] = ()  # PE: the exports that are forwarded to other DLLs. They are in `exports` too.
    linked_as: str = ""  # PE: the name that the linker gave it, which the loader ignores
    signed: bool = False  # PE: it has an Authenticode signature
    numpy_texts: tuple[str, ...] = ()  # which of the texts that show a use of NumPy's C API it holds
    # The bytes that its device code takes in the file, by target, such as sm_90. A dict cannot be part of a hash.
    device_bytes: dict[str, int] = field(default_factory=dict, compare=False)
    # The rest is for ELF only.
    bare_mentions: tuple[str, ...] = ()  # the `mentions` that end in `.so`, and to which it adds no version anywhere
    segment_alignment: int = 0  # the largest page size with which its segments can be mapped; 0 if it is not known
    tls_size: int = 0  # the bytes of its thread-local data
    static_tls: bool = False  # its code needs that data in the static TLS block (the initial-exec model)
    static_tls_imports: tuple[str, ...] = ()  # the thread-local variables of other files that it needs in that block
    x86_level: int = 0  # the x86-64 level that its note says it needs: 3 for x86-64-v3, and 0 without such a note
    unguarded_avx512: bool = False  # it has AVX-512 instructions, and none that ask the CPU whether it has them
    unique_locale_ids: int = 0  # how many of libstdc++'s locale ids it exports as STB_GNU_UNIQUE

    @property
    def search_path(self) -> tuple[str, ...]:
        """Return the entries that ld.so uses. It ignores DT_RPATH if there is a DT_RUNPATH."""
        if self.runpath is not None:
            return self.runpath
        return self.rpath or ()

    @property
    def all_needs(self) -> tuple[str, ...]:
        """Return `needs`, and the DLLs that are loaded only when a delay import or a forwarded export is used."""
        delay_loaded = [group.library for group in self.delayed]
        forwarded_to = [forward.library for forward in self.forwards]
        return tuple(dict.fromkeys((*self.needs, *delay_loaded, *forwarded_to)))

    @cached_property
    def images(self) -> list[Image]:
        """Return the distinct images of the fatbins that hold kernels, the oldest architecture first."""
        images: set[Image] = set()
        for fatbin in self.fatbins:
            if fatbin.has_kernels:
                images.update(fatbin.images)
        return sorted(images, key=lambda image: (image.sm, image.suffix, image.kind, image.isa, image.zstd))

    @cached_property
    def exported_names(self) -> frozenset[str]:
        """Return the names of all its exports. A DLL's are there under their ordinals too, such as `#7`."""
        return frozenset().union(*(group.names for group in self.exports))

    @property
    def forwarded_to(self) -> str:
        """Return the one library that it links if it is a forwarder, which offers nothing of its own, or else ""."""
        if self.executable or self.fatbins or len(self.needs) != 1:
            return ""
        if self.format == BinaryFormat.PE:
            is_forwarder = bool(self.forwards) and len(self.forwards) == len(self.exported_names)
        else:
            is_forwarder = not any(group.text for group in (*self.imports, *self.exports))
        return self.needs[0] if is_forwarder else ""

    def defines(self, name: str) -> bool:
        """Return whether it exports this symbol. Searching the text is quicker than splitting it into `names`."""
        return any(f"\n{name}\n" in f"\n{group.text}\n" for group in self.exports if name in group.text)
