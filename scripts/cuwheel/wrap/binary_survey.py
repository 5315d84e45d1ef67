"""Survey a wheel's binaries: which of their imports a wrapper takes over, and which binaries share one wrapper.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call. Binaries share
a wrapper if they are for the same CPU and link libraries of the same CUDA major (12 or 13, say). A `WrapperSpec` lists
one wrapper's binaries and functions. A member is a file's path in the wheel, and cudart is CUDA's runtime library.

A `WheelFacts` is what was read from a wheel: its `listing` of file names and requirements, and its `binaries`. A
`Binary`'s `needs` are the file names (SONAMEs) of the libraries that it links. Its `imports` come in groups, one for
each library and symbol version. An ordinal is a number by which a DLL's function is imported instead of by name.

A wrapper can take the place of three kinds of library, which together are "replaceable": the driver, cudart, and the
"wrappable" ones, such as cuBLAS. Only the last are in cuwheel's ABI catalog, its record of each release's functions.

An import that no wrapper can serve is a StepError, which blames the wheel.
"""

import itertools
import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from functools import cached_property

from cuwheel.analysis import cuda_majors
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import abi, libraries, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.catalog.wrapping import DRIVER_SONAME
from cuwheel.errors import InputError, StepError
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wrap.linked_names import (
    is_soname_of_one_release,
    normalise_dll_name,
    normalise_imports,
    replaceable_library_of,
)
from cuwheel.wrap.wrapper_spec import CUDART, ORDINAL_PREFIX, UNKNOWN_MAJOR, ImportedFunction, WrapperSpec

# How the function names of the driver and cudart begin. The catalog has the prefix of each other library.
_FUNCTION_PREFIXES = {DRIVER_SONAME: "cu[A-Z]", CUDART: "(__)?cuda[A-Z]"}
# Names from the wheel go into C, assembly and linker scripts, so they must look like these.
_C_IDENTIFIER = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_SYMBOL_VERSION = re.compile(r"[A-Za-z_][\w.]*", re.ASCII)


@dataclass
class BinarySurvey:
    """A wheel's binaries, with what is known of the CUDA that they were built with."""

    wheel: WheelFacts
    read_imported_variables: Callable[[str], Collection[str]]  # gives the data symbols that an ELF member imports
    stated_cuda: str = ""  # the version that the user or the toolkit says that the wheel was built with
    toolkit_release: str = ""  # such as 12.6, if cuwheel has just built the wheel

    def find_specs(self, members: Collection[str]) -> list[WrapperSpec]:
        """Return what each wrapper for these members must stand in for, sorted by machine and major."""
        specs: dict[tuple[str, int], WrapperSpec] = {}
        for member in members:
            self._add_links(member, specs)
        for spec in specs.values():
            self._refuse_to_split_cudart(spec)
            self._add_functions(spec)
            spec.built_with = self._newest_build_release(spec)
            for library in spec.unwrappable_imports:
                spec.remove_library(library)
            # Those libraries now stay linked, and each is later reported as tying the wheel to its build's major. The
            # driver and cudart do not tie it, so they are left out of the record.
            spec.unwrappable_imports = {
                library: symbol
                for library, symbol in spec.unwrappable_imports.items()
                if library in wrapping.wrappable_libraries()
            }
        return [specs[key] for key in sorted(specs)]

    @cached_property
    def _binaries(self) -> dict[str, Binary]:
        """Return the binaries, with each DLL's delay imports among its others, and one spelling of each DLL name."""
        return {member: normalise_imports(binary) for member, binary in self.wheel.binaries.items()}

    @cached_property
    def _is_for_windows(self) -> bool:
        return any(binary.format == BinaryFormat.PE for binary in self._binaries.values())

    @cached_property
    def _members_by_file_name(self) -> dict[str, str]:
        members = {member.rpartition("/")[2]: member for member in self._binaries}
        if self._is_for_windows:
            return {normalise_dll_name(name): member for name, member in members.items()}
        return members

    @cached_property
    def _hinted_majors(self) -> list[int]:
        """Return the majors that the user or the rest of the wheel points to."""
        return cuda_majors.majors_likeliest_first(self.wheel, self.stated_cuda)

    def _add_links(self, member: str, specs: dict[tuple[str, int], WrapperSpec]) -> None:
        """Enter each replaceable library that a member links into the spec of its machine and major."""
        machine = self._binaries[member].machine
        possible_majors = self._possible_majors(member)
        own_major = min(possible_majors, default=UNKNOWN_MAJOR)
        for library, soname in self._replaceable_links(member).items():
            major = _major_of_soname(soname, preferred=own_major)
            if is_soname_of_one_release(library, soname, major, windows=self._is_for_windows):
                continue  # it stays linked, as the wrapper knows only the SONAME that a whole major shares
            spec = specs.setdefault((machine, major), WrapperSpec(machine, major, windows=self._is_for_windows))
            if len(possible_majors) > 1 and major == own_major:
                spec.possible_majors = tuple(sorted({*spec.possible_majors, *possible_majors}))
            spec.links.setdefault(member, {})[library] = soname

    def _replaceable_links(self, member: str) -> dict[str, str]:
        """Return the SONAME of each replaceable library that a member links, unless the wheel ships that library."""
        links = {}
        for soname in self._binaries[member].needs:
            library = replaceable_library_of(soname)
            if library and soname not in self._members_by_file_name:
                links[library] = soname
        return links

    def _possible_majors(self, member: str) -> list[int]:
        """Return the CUDA major that a binary was built for, or all that it may have been.

        Some SONAMEs are the same in several majors. Then its device code decides, or the rest of the wheel, or which
        majors have all that it imports.
        """
        binary = self._binaries[member]
        by_sonames = cuda_majors.linked_majors(binary)
        by_device_code = version_tuple(cuda_majors.compiler_release(binary))[:1]
        for major in (*by_device_code, *self._hinted_majors):
            if major in by_sonames or not by_sonames:
                return [major]
        by_imports = [major for major in sorted(by_sonames) if _major_has_all_imports(binary, major)]
        return by_imports or sorted(by_sonames)

    def _with_dependencies(self, member: str) -> list[str]:
        """Return a member, and those of the wheel's own libraries that it links, directly or not."""
        reached = [member]
        for current in reached:  # the list grows while it is walked
            for soname in self._binaries[current].needs:
                dependency = self._members_by_file_name.get(soname)
                if dependency and dependency not in reached:
                    reached.append(dependency)
        return reached

    def _refuse_to_split_cudart(self, spec: WrapperSpec) -> None:
        """Refuse to wrap only some of the binaries that load together and link cudart.

        Kernels are registered with one runtime, so binaries that call each other must use the same cudart.
        """
        soname = spec.sonames.get(CUDART)
        if not soname:
            return
        for member in self._binaries:
            users = [user for user in self._with_dependencies(member) if soname in self._binaries[user].needs]
            wrapped = [user for user in users if user in spec.links]
            unwrapped = [user for user in users if user not in spec.links]
            if wrapped and unwrapped:
                raise InputError(
                    f"{wrapped[0]} and {unwrapped[0]} are loaded together and share {soname}; select both or neither"
                )

    def _add_functions(self, spec: WrapperSpec) -> None:
        """Fill in the CUDA functions that are imported by the spec's binaries, or by any binary that loads one."""
        functions: dict[tuple[str, str], ImportedFunction] = {}
        for member in self._binaries:
            if spec.links.keys().isdisjoint(self._with_dependencies(member)):
                continue
            for function in self._imports_of(member, spec):
                if self._is_unwrappable(function, member):
                    spec.unwrappable_imports.setdefault(function.library, function.symbol)
                if self._is_ordinal(function):
                    continue
                _validate_names(function, member)
                key = (function.symbol, function.version)
                if key not in functions or not function.weak:  # it is weak only if every import of it is
                    functions[key] = function

        spec.functions = sorted(functions.values())
        for first, second in itertools.pairwise(spec.functions):
            if first.symbol == second.symbol:
                raise StepError(f"{first.symbol} is imported with two versions, {first.version} and {second.version}")

    def _is_ordinal(self, function: ImportedFunction) -> bool:
        return self._is_for_windows and function.symbol.startswith(ORDINAL_PREFIX)

    def _is_unwrappable(self, function: ImportedFunction, member: str) -> bool:
        """Return whether an import is really of a variable, or is an ordinal, which differs from release to release."""
        if self._is_for_windows:
            return self._is_ordinal(function)
        # Finding its imported variables means reading the binary again, so first rule out what must be a function: all
        # that the driver and cudart export, and what the catalog lists. `name` is `symbol` without any version in it.
        if (
            function.library not in wrapping.wrappable_libraries()
            or function.name in abi.load_abi(function.library).functions
        ):
            return False
        return function.symbol in self.read_imported_variables(member)

    def _imports_of(self, member: str, spec: WrapperSpec) -> Iterator[ImportedFunction]:
        """Yield what a member imports from the spec's libraries."""
        libraries_by_soname = {soname: library for library, soname in spec.links.get(member, {}).items()}
        if self._is_for_windows:
            return self._dll_imports(member, libraries_by_soname)
        return self._elf_imports(member, libraries_by_soname, _reachable_sonames(spec))

    def _dll_imports(self, member: str, libraries_by_soname: dict[str, str]) -> Iterator[ImportedFunction]:
        for group in self._binaries[member].imports:
            library = libraries_by_soname.get(group.library)
            if library:
                for name in sorted(group.names):
                    yield ImportedFunction(name, library, version=group.library)

    def _elf_imports(
        self, member: str, libraries_by_soname: dict[str, str], reachable_sonames: dict[str, str]
    ) -> Iterator[ImportedFunction]:
        """Yield the imports of an ELF member.

        An import without a symbol version does not name its library, and may even come from a library that only another
        binary links. So its prefix assigns it to one of the reachable libraries, unless the wheel itself defines it.
        """
        for group in self._binaries[member].imports:
            if group.library in libraries_by_soname:
                for name in group.names:
                    yield ImportedFunction(name, libraries_by_soname[group.library], group.version, group.weak)
            if group.version:
                continue
            for library, soname in reachable_sonames.items():
                prefix = re.compile(_FUNCTION_PREFIXES.get(library) or wrapping.wrappable_libraries()[library].prefix)
                for name in filter(prefix.match, group.names):
                    if not any(binary.defines(name) for binary in self._binaries.values()):
                        yield ImportedFunction(name, library, version=soname, weak=group.weak)

    def _newest_build_release(self, spec: WrapperSpec) -> str:
        """Return the newest release of the spec's major that built one of its binaries, or an empty string."""
        by_device_code = [cuda_majors.compiler_release(self._binaries[member]) for member in spec.links]
        releases = [release for release in by_device_code if release] or [self.toolkit_release]
        of_major = [release for release in releases if version_tuple(release)[:1] == (spec.major,)]
        return max(of_major, key=version_tuple, default="")


def _major_of_soname(soname: str, preferred: int) -> int:
    """Return the CUDA major of a linked library: `preferred` if its SONAME allows that, or else the oldest allowed."""
    library = libraries.identify(soname)
    if library is None or not library.majors or preferred in library.majors:
        return preferred
    return min(library.majors)


def _reachable_sonames(spec: WrapperSpec) -> dict[str, str]:
    """Return the SONAMEs of the spec's libraries, and before them those of the libraries that they link."""
    sonames = spec.sonames
    for library in spec.sonames:
        wrappable = wrapping.wrappable_libraries().get(library)
        if wrappable and spec.major in wrappable.sonames:
            needed = {
                name: wrapping.wrappable_libraries()[name].soname(spec.major) for name in wrappable.needed(spec.major)
            }
            sonames = needed | sonames
    return sonames


def _validate_names(function: ImportedFunction, member: str) -> None:
    if not _C_IDENTIFIER.fullmatch(function.symbol) or not _SYMBOL_VERSION.fullmatch(function.version):
        raise StepError(f"{member} imports {function.symbol!r} of version {function.version!r}, which is no C function")


def _major_has_all_imports(binary: Binary, major: int) -> bool:
    """Return whether a major has each function that a binary imports, of those that the ABI catalog knows."""
    for group in binary.imports:
        library = replaceable_library_of(group.library)
        if library not in wrapping.wrappable_libraries():
            continue
        catalog = abi.load_abi(library)
        known_names = group.names & catalog.functions.keys()
        # The catalog names each release by a letter, so `letters` stands for the releases of the major.
        if not all(catalog.has(name, catalog.letters(major)) for name in known_names):
            return False
    return True
