"""Say why one build of a library cannot take another's place, going by what the two link and export.

A wheel may hold a build of one library for each CUDA version. A CUDA major is 12 or 13, say. A wrapper is the library
that `cuwheel wrap` adds, which lets a build run with the libraries of several majors. A forwarder is a library with no
code that leads to another build.

A `WheelFacts` is what was read from a wheel. A `File` is one of its binaries, with its path in the wheel as `member`.

A binary's `images` are its GPU code, and `forwarded_to` is its target if it is a forwarder. `variants.for_any_cuda`
returns a path with `*` for each CUDA version in it. The catalog is cuwheel's record of the functions in each release of
CUDA's libraries.

A wheel's `listing` has its name, version, requirements and file names.

`wrapped` has a record for each CUDA library that `cuwheel wrap` has made a wheel open at its first call.
"""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import PurePosixPath

from cuwheel.analysis import coverage, cuda_majors
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import abi, libraries, platforms, releases, wrapping
from cuwheel.loader import variants
from cuwheel.loader.site import File, SitePackagesModel
from cuwheel.util.text import list_first_few
from cuwheel.wheel import tagging
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wrap import forwarders
from cuwheel.wrap.wrapper_spec import ORDINAL_PREFIX

# The exports that differ with the compiler: ordinals, the names that C reserves, which include GCC's mangled C++ names,
# MSVC's mangled names, the linker's own symbols, and the functions that MSVC's <stdio.h> defines inline.
_INCIDENTAL_EXPORT = re.compile(r"#.*|_[A-Z_].*|\?.*|_(init|fini|end|edata)|_?v?(s|f|sn|sc)?w?(print|scan)f(_[slp])*")
_CXX_NAME_PREFIXES = ("_Z", "?")


@dataclass
class BuildInterchangeability:
    """A wheel's binaries, with what decides whether one can stand in for another."""

    wheel: WheelFacts
    wrapped_majors: Mapping[str, Collection[int]]  # by member, for each binary that links no CUDA library but a wrapper
    drop_signature: bool  # a signed DLL may be replaced by an unsigned forwarder
    searches_beside_dlls: bool  # the wheel loads its DLLs so that Windows looks for their imports in their folder

    @cached_property
    def files(self) -> list[File]:
        """Return the wheel's binaries. One that is wrapped already gets its old links back, as they show its major."""
        files = []
        for file in SitePackagesModel([self.wheel]).own:  # the wheel's binaries, as they would be installed
            taken_over = [wrapped.library for wrapped in self.wheel.wrapped if file.member in wrapped.importers]
            files.append(replace(file, binary=replace(file.binary, needs=(*file.binary.needs, *taken_over))))
        return files

    def majors_of(self, build: File) -> set[int]:
        """Return the CUDA majors whose libraries a build runs with. One that needs none of them runs with any."""
        own_major = cuda_majors.major_of(build.binary)
        if build.member in self.wrapped_majors:
            majors = set(self.wrapped_majors[build.member])
        elif self._cuda_links_outside_wheel(build):
            majors = {own_major or 0}
        else:
            majors = {*wrapping.known_majors(), own_major or 0} - {0}
        if majors_by_name := _majors_opened_by_name(build.binary):
            majors &= majors_by_name
        return majors

    def find_reason_to_keep(self, build: File) -> str:
        """Return why no forwarder can take a build's place, whatever its target, or an empty string."""
        binary = build.binary
        if binary.executable or binary.defects or binary.machine not in forwarders.MACHINES:
            return f"it is no sound library for {' or '.join(forwarders.MACHINES)}"
        if not variants.uses_cuda(build):
            return "it has no kernels and links no CUDA library, so nothing shows how it depends on CUDA"
        if binary.signed and not self.drop_signature:
            return "it is signed, and a forwarder would not be; give --drop-signature"
        if binary.format == BinaryFormat.PE and not self.searches_beside_dlls:
            return "the wheel may load it with flags under which Windows would not find a forwarder's target"
        if binary.format == BinaryFormat.PE and not _interface(binary):
            return "it exports nothing by name"
        for other in (*self._linked_by(build), *self._importers_of(build)):
            if variants.for_any_cuda(other.member) != other.member and not other.binary.forwarded_to:
                return f"it is loaded together with {other.member}, which is for one CUDA version too"
        for other in self.files:  # a folder's modules may import each other by its name, or open each other
            if other is not build and _cuda_folder(build) and _cuda_folder(other) == _cuda_folder(build):
                return f"it shares its folder for one CUDA version with {other.member}, and may work only with that"
        for importer in self._importers_of(build):
            groups = [group for group in importer.binary.imports if _may_refer_to(group.library, build)]
            if any(group.version or ORDINAL_PREFIX in group.text for group in groups):
                return f"{importer.member} imports from it by symbol version or by ordinal"
        return ""

    def find_obstacle(self, *, old: File, new: File) -> str:
        """Return why `new` cannot take the place of `old`, as a phrase about `new`, or an empty string."""
        if new.binary.machine != old.binary.machine or new.binary.executable or new.binary.defects:
            return "is no sound library for the same CPU"
        if old.binary.format == BinaryFormat.PE and new.folder != old.folder:
            return "is in another folder, where Windows would not look"
        if new.member not in self.wrapped_majors and (linked := self._cuda_links_outside_wheel(new)):
            return f"stays linked to {linked[0]}"
        if lacking_majors := sorted(self.majors_of(old) - self.majors_of(new)):
            return f"does not run with the libraries of CUDA {' or '.join(map(str, lacking_majors))}"
        if lacking_exports := sorted(self._used_exports(old) - new.binary.exported_names):
            return f"does not export {list_first_few(lacking_exports)}"
        if new_calls := sorted(_find_riskier_calls(old=old.binary, new=new.binary)):
            return f"calls {list_first_few(new_calls)}, which the user's CUDA may lack"
        if old.binary.images and not new.binary.images:
            return "has no kernels"

        other_libraries = self._other_libraries(new)
        if more_libraries := sorted(other_libraries - self._other_libraries(old)):
            return f"also needs {list_first_few(more_libraries)}"
        # The user's build of a library such as torch's goes with the user's CUDA, and no catalog has its ABI.
        foreign = sorted(other_libraries - {file.name.lower() for file in self.files})
        if foreign and cuda_majors.major_of(new.binary) != cuda_majors.major_of(old.binary):
            return f"links {foreign[0]} as that is built for another CUDA major"
        if self._oldest_glibc(new) > self._oldest_glibc(old):
            return "needs a newer glibc or C++ runtime"
        if _cpu_demands(new.binary) > _cpu_demands(old.binary):
            return "needs a newer CPU"
        return ""

    def _cuda_links_outside_wheel(self, build: File) -> list[str]:
        """Return the libraries of CUDA and its driver that a build links, and that the wheel does not hold."""
        linked = [
            name for name in build.binary.all_needs if libraries.identify(name) or libraries.is_driver_library(name)
        ]
        return [name for name in linked if not any(_may_refer_to(name, file) for file in self.files)]

    def _other_libraries(self, build: File) -> set[str]:
        """Return what a build links besides the system, the user's CUDA, and the files that `cuwheel wrap` adds."""
        wrappers = {posixpath.basename(wrapped.wrapper) for wrapped in self.wheel.wrapped}
        names = set(build.binary.all_needs).difference(wrappers, self._cuda_links_outside_wheel(build))
        return {name.lower() for name in names if not platforms.is_system(name) and not is_copy_of_cudart(name)}

    def _used_exports(self, build: File) -> set[str]:
        """Return a build's interface, and whatever else the wheel's other binaries import from it."""
        imported: set[str] = set()
        for importer in self._importers_of(build):
            if not importer.binary.forwarded_to:
                imported.update(*(group.names for group in (*importer.binary.imports, *importer.binary.delayed)))
        return _interface(build.binary) | (imported & build.binary.exported_names)

    def _oldest_glibc(self, build: File) -> tuple[int, ...]:
        """Return the glibc of the oldest system on which the wheel can be installed and this build loads."""
        promised = filter(None, map(platforms.promised_glibc, self.wheel.listing.platforms))
        needed = [glibc for glibc, _ in tagging.system_versions(build.binary)]
        return max(min(promised, default=platforms.oldest_glibc()), *needed, ())

    def _linked_by(self, build: File) -> list[File]:
        return [file for file in self.files if file is not build and _links(build, file)]

    def _importers_of(self, build: File) -> list[File]:
        return [file for file in self.files if file is not build and _links(file, build)]


def is_copy_of_cudart(name: str) -> bool:
    """Return whether a file is named like a private copy of CUDA's runtime library."""
    return libraries.is_renamed(name) and _is_cudart(name)


def _cuda_folder(file: File) -> str:
    """Return the outermost folder above a binary that is named after a CUDA version, or an empty string."""
    for folder in reversed(PurePosixPath(file.member).parents):
        if variants.for_any_cuda(f"{folder}/") != f"{folder}/":
            return str(folder)
    return ""


def _majors_opened_by_name(binary: Binary) -> set[int]:
    """Return the majors of the CUDA libraries that a binary may open itself, which no wrapper can stand in for."""
    linked = {name.lower() for name in binary.all_needs}
    majors: set[int] = set()
    for name in binary.mentions:  # the library names among its strings, if it calls dlopen or LoadLibrary
        library = libraries.identify(name)
        if library and name.lower() not in linked and not _is_cudart(name):
            majors.update(library.majors)
    return majors


def _is_cudart(name: str) -> bool:
    return name.lower().removeprefix("lib").startswith("cudart")


def _interface(binary: Binary) -> set[str]:
    """Return the exports that a program may look up: the C names or, in a library that has none, the C++ names."""
    c_names = {name for name in binary.exported_names if not _INCIDENTAL_EXPORT.fullmatch(name)}
    return c_names or {name for name in binary.exported_names if name.startswith(_CXX_NAME_PREFIXES)}


def _find_riskier_calls(*, old: Binary, new: Binary) -> Iterator[str]:
    """Yield the CUDA functions that only `new` imports, and that a user of `old` may lack.

    That user may have the first release of the old build's major, and only the libraries that the old build calls.
    """
    old_imports = _imported_names(old)
    more_imports = _imported_names(new) - old_imports
    major = cuda_majors.major_of(old) or 0
    for library, wrappable in wrapping.wrappable_libraries().items():
        calls = [name for name in more_imports if re.match(wrappable.prefix, name)]
        if not calls:
            continue
        catalog = abi.load_abi(library)
        first_release = catalog.letters(major)[:1]  # the catalog names each release by a letter
        is_in_use = not old_imports.isdisjoint(catalog.functions)
        for name in catalog.functions.keys() & calls:
            if not is_in_use or not catalog.has(name, first_release):
                yield name
    for name in more_imports:
        oldest_driver_with_function = releases.driver_function_floor(name)
        if oldest_driver_with_function > coverage.oldest_driver(old):
            yield name


def _imported_names(binary: Binary) -> set[str]:
    return {abi.strip_version_from_symbol(name) for group in (*binary.imports, *binary.delayed) for name in group.names}


def _cpu_demands(binary: Binary) -> tuple[bool, int]:
    """Return whether a binary uses AVX-512 without asking the CPU for it, and the N of the x86-64-vN that it needs."""
    baseline_level = 1  # every x86-64 CPU has it
    return binary.unguarded_avx512, max(binary.x86_level, baseline_level)


def _links(importer: File, library: File) -> bool:
    return any(_may_refer_to(name, library) for name in importer.binary.all_needs)


def _may_refer_to(needed: str, library: File) -> bool:
    """Return whether the name under which a binary links a library may mean this file."""
    return posixpath.basename(needed).lower() in {library.name.lower(), library.binary.soname.lower()} - {""}
