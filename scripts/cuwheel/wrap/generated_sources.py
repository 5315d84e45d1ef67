"""Write the source files that make the fixed C runtime into one wheel's wrapper.

A wrapper is the small library that `cuwheel wrap` adds, which opens CUDA's libraries at the first call, from any CUDA
major (12 or 13, say) that it spans. A fallback is what a function does if its library is absent.

sizes.h, tables.c            the tables of majors, libraries and functions, which runtime/tables.h declares
functions.inc                a line of assembly for each exported function, which calls a macro of runtime/*/*.S
versions.map, exports.def    the exports, for the linker of Linux and of Windows

A `Wrappable` is cuwheel's table entry for one CUDA library. The driver and cudart, CUDA's runtime library, have none.

    sonames         has a key for each major in which the library exists
    needs           the libraries that it links in any major; `needed(major)` gives those of one, indirect ones too
    span(major)     its own range of versions in that major
    companion       the start of the name of a file that it opens itself, if there is one
    failure         the value of its status enum that a fallback returns
    asked_by        one entry, whose value is the function that gives its version. With the key "property", that
                    function gives one number at a call, as cublasGetProperty does. Else it gives the major and minor.

`spec.sonames` is another table: the file name under which the wheel links each library. The ABI catalog records each
library's prototypes and enums.

A library is "called" if the wheel imports a function from it. Its `not_older_than` names the libraries whose compiled
code it reads, as nvJitLink reads NVRTC's. With `beside`, it must come from the same folder as the library that it
needs, as cuBLAS must be beside cuBLASLt.
"""

import string
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from cuwheel.catalog import abi, releases, wrapping
from cuwheel.catalog.versions import version_tuple
from cuwheel.catalog.wrapping import DRIVER_SONAME, Wrappable
from cuwheel.wrap.wrapper_spec import CUDART, ImportedFunction, WrapperSpec

BIND_ALL_SYMBOL = "cuwheel_bind_all"  # every wrapper exports this function, which looks up all the others at once

_CUDA_ERROR_NOT_INITIALIZED = 3  # what the driver's functions return when there is no driver
_DRIVER_TEXT_FUNCTIONS = ("cuGetErrorName", "cuGetErrorString")
# The functions of runtime/fallbacks.c, by the return type that each stands in for, as the ABI catalog spells it.
_FALLBACKS = {"char*": "return_text", "f32": "return_real", "f64": "return_real", "double2": "return_complex"}
_NO_VERSION_LIMIT = "~0u"
_PLAIN_CHARACTERS = frozenset(string.ascii_letters + string.digits + "._-/ =<>,'")  # need no escape in a C string


@dataclass
class GeneratedSources:
    """All that differs from one wrapper to the next."""

    spec: WrapperSpec  # the libraries and functions that the wrapper stands in for
    majors: Sequence[int]  # the majors that it spans, newest first
    project: str  # the wheel's name, for messages
    pip_arguments: Mapping[int, str]  # what to `pip install` for each major
    # For Windows: the end of the path of each folder with a copy of the wrapper -> the relative path from there to
    # site-packages.
    wrapper_folders: Mapping[str, str]

    def files(self) -> dict[str, str]:
        """Return the text of each generated file by its name."""
        lines_by_file = {
            "sizes.h": self._sizes_header(),
            "tables.c": self._tables_source(),
            "functions.inc": self._assembly_lines(),
        }
        if self.spec.windows:
            lines_by_file["exports.def"] = self._module_definition()
        else:
            lines_by_file["versions.map"] = self._version_script()
        return {name: "".join(f"{line}\n" for line in lines) for name, lines in lines_by_file.items()}

    @cached_property
    def _libraries(self) -> list[Wrappable]:
        """Return the rows of the table `libraries`: the called libraries, each after the libraries that it links."""
        names = set(self.spec.called_libraries)
        for name in self.spec.called_libraries:
            for major in self.majors:
                names.update(wrapping.wrappable_libraries()[name].needed(major))
        return [library for library in wrapping.wrappable_libraries().values() if library.name in names]

    @cached_property
    def _library_indexes(self) -> dict[str, int]:
        return {library.name: index for index, library in enumerate(self._libraries)}

    def _sizes_header(self) -> Iterator[str]:
        """Yield the length of each table, which is at least 1, as C has no empty arrays."""
        yield f"#define MAJOR_COUNT {len(self.majors) or 1}"
        yield f"#define LIBRARY_COUNT {len(self._libraries) or 1}"
        yield f"#define FUNCTION_COUNT {len(self.spec.functions) or 1}"

    def _tables_source(self) -> Iterator[str]:
        yield '#include "wrapper.h"'
        yield f"const char project[] = {_c_string(self.project)};"

        statuses = {0, _CUDA_ERROR_NOT_INITIALIZED}
        for library in self._libraries:
            _, failure_status = _failure_enumerator(library)
            statuses.add(failure_status)
        for status in sorted(statuses):
            yield f"__attribute__((unused)) static long long return_{status}(void) {{ return {status}; }}"

        yield from _c_array("struct major majors", [self._major_row(major) for major in self.majors])
        yield from _c_array("struct library libraries", [self._library_row(library) for library in self._libraries])
        function_rows = [self._function_row(function) for function in self.spec.functions]
        placeholder = _c_struct(symbol='""', symbol_version='""', name='""', library="IN_NO_LIBRARY")
        yield from _c_array("struct function functions", function_rows or [placeholder])
        if self.spec.windows:
            yield from _c_array("struct wrapper_folder wrapper_folders", self._wrapper_folder_rows())

    def _major_row(self, major: int) -> str:
        return _c_struct(number=major, pip_arguments=_c_string(self.pip_arguments[major]))

    def _library_row(self, library: Wrappable) -> str:
        (version_function,) = library.asked_by.values()
        return _c_struct(
            version_function=_c_string(version_function),
            version_is_property="property" in library.asked_by,
            companion_format=self._companion_format(library),
            beside_dependency=library.beside,
            imported=library.name in self.spec.called_libraries,
            group=self._library_set(self._group_of(library)),
            not_older_than=self._library_set(library.not_older_than),
            releases=self._release_array(library),
            variants=_c_list(self._variant(library, major) for major in self.majors),
        )

    def _library_set(self, names: Iterable[str]) -> int:
        """Return the runtime's `library_set` of these libraries. Libraries that are not in the table are left out."""
        return sum(1 << self._library_indexes[name] for name in self._library_indexes.keys() & names)

    def _group_of(self, library: Wrappable) -> set[str]:
        """Return a library, and every library that must be of the same major, directly or through another."""
        ties = [self._with_partners(other) for other in self._libraries]
        group = {library.name}
        while True:
            grown = group.union(*(tie for tie in ties if tie & group))
            if grown == group:
                return group
            group = grown

    def _with_partners(self, library: Wrappable) -> set[str]:
        """Return a library's name, and the names of those in the table that must be of the same major as it.

        Those are the libraries that it links and, if it is called, the libraries whose compiled code it reads.
        """
        names = {library.name, *library.needs}
        if library.name in self.spec.called_libraries:
            names.update(library.not_older_than)
        return names & self._library_indexes.keys()

    def _companion_format(self, library: Wrappable) -> str:
        """Return the printf format for the name of a file that the library opens itself, such as NVRTC's builtins."""
        if not library.companion:
            return "NULL"
        if self.spec.windows:
            return _c_string(f"{library.windows_companion}%u%u.dll")
        return _c_string(f"{library.companion}.%u.%u")

    def _release_array(self, library: Wrappable) -> str:
        """Return the array that maps a library's versions to CUDA's releases, or NULL if it has CUDA's own numbers."""
        first_versions = []
        for major in self.majors:
            # A library's component is the part of CUDA that it is packaged in, such as cublas for cuBLASLt.
            for cuda_release, version in releases.first_versions(library.component.name, major).items():
                first_versions.append((version_tuple(version), cuda_release))
        if not first_versions:
            return "NULL"
        rows = [
            _c_struct(first_version=_c_version(version), cuda_version=_c_version(version_tuple(cuda_release)))
            for version, cuda_release in sorted(first_versions)
        ]
        return "(const struct release[])" + _c_list([*rows, "{0}"])

    def _variant(self, library: Wrappable, major: int) -> str:
        """Return the row for a library as one major ships it."""
        soname = self.spec.soname(library.name, major)
        if not soname:
            return _c_struct(soname="NULL")
        min_version, version_limit = self._accepted_versions(library, major)
        return _c_struct(
            soname=_c_string(soname),
            pip_folder=self._c_path(library.pip_folder(major, self.spec.windows)),
            min_version=min_version,
            version_limit=version_limit,
            dependencies=self._library_set(library.needed(major)),
        )

    def _accepted_versions(self, library: Wrappable, major: int) -> tuple[str, str]:
        """Return the lowest version of a library that the wrapper accepts for a major, and the first that is too new.

        In the build's own major, it accepts whatever the binary would have linked. In another major, it accepts only
        the versions that the ABI catalog, cuwheel's record of each library's prototypes, covers.
        """
        min_version = "0"
        version_limit = _NO_VERSION_LIMIT
        if major in library.sonames:
            start_of_major, end_of_major = library.span(major)
            min_version = _c_version(version_tuple(start_of_major))
            version_limit = _c_version(version_tuple(end_of_major))
        if major != self.spec.major:
            reported_parts = 3 if "property" in library.asked_by else 2  # a function like nvrtcVersion gives no patch
            first_catalogued = version_tuple(abi.load_abi(library.name).first_version(major))
            min_version = _c_version(first_catalogued[:reported_parts])
        elif major + 1 not in library.sonames:  # nothing is known of where the newest major ends
            version_limit = _NO_VERSION_LIMIT
        return min_version, version_limit

    def _function_row(self, function: ImportedFunction) -> str:
        if function.library == DRIVER_SONAME:
            library = "IN_DRIVER"
        elif function.library == CUDART:
            library = "IN_CUDART"
        else:
            library = str(self._library_indexes[function.library])
        return _c_struct(
            symbol=_c_string(function.symbol),
            symbol_version=_c_string(function.version),
            name=_c_string(function.name),
            library=library,
            weak=function.weak,
            fallback=f"(void *){_choose_fallback(function, windows=self.spec.windows)}",
        )

    def _wrapper_folder_rows(self) -> list[str]:
        """Return the rows of `wrapper_folders`: the longest suffix first, and NULL at the end."""
        rows = [
            _c_struct(path_suffix=self._c_path(suffix), site_suffix=self._c_path(self.wrapper_folders[suffix]))
            for suffix in sorted(self.wrapper_folders, key=len, reverse=True)
        ]
        return [*rows, _c_struct(path_suffix="NULL")]

    def _c_path(self, path: str) -> str:
        if self.spec.windows:
            path = path.replace("/", "\\")
        return _c_string(path)

    def _assembly_lines(self) -> Iterator[str]:
        """Yield a macro call for each function.

        `forward` jumps to the cudart that is linked into the wrapper. `trampoline` finds its function at the first
        call.
        """
        for index, function in enumerate(self.spec.functions):
            if function.library == CUDART:
                yield f"forward {function.symbol}, {index}"
                yield f".symver cuwheel_forward_{index}, {function.symbol}@{function.version}"
            else:
                yield f"trampoline {function.symbol}, {index}"

    def _module_definition(self) -> Iterator[str]:
        yield "EXPORTS"
        yield BIND_ALL_SYMBOL
        for function in self.spec.functions:
            yield function.symbol

    def _version_script(self) -> Iterator[str]:
        """Yield the linker's version script.

        The imports keep their symbol versions, or any library in the global scope could capture them. cudart's version
        comes first, because its symbols are exported as non-default versions, and an unversioned import accepts those
        only from the first version. cudart's symbols are not listed, or the linker would mistake each forwarding jump
        for the function that it leads to.
        """
        symbols_by_version: dict[str, list[str]] = {}
        for function in self.spec.functions:
            if function.library == CUDART:
                symbols_by_version[function.version] = []
        for function in self.spec.functions:
            if function.library != CUDART:
                symbols_by_version.setdefault(function.version, []).append(function.symbol)
        for soname in self.spec.sonames.values():  # NVIDIA names each symbol version after its file
            symbols_by_version.setdefault(soname, [])

        for version, symbols in symbols_by_version.items():
            if symbols:
                yield f"{version} {{ global: {'; '.join(symbols)}; }};"
            else:
                yield f"{version} {{ }};"
        yield f"CUWHEEL_1 {{ global: {BIND_ALL_SYMBOL}; local: *; }};"


def _failure_enumerator(library: Wrappable) -> tuple[str, int]:
    """Return the name of a library's status enum, and the value that says that the library is absent."""
    return abi.load_abi(library.name).enum_of(library.failure)


def _choose_fallback(function: ImportedFunction, *, windows: bool) -> str:
    """Return the C function that answers if the library is absent: with a failure status, or something harmless."""
    if function.library == CUDART:  # cudart is linked into the wrapper, so it is never absent
        return "NULL"
    if function.library == DRIVER_SONAME:
        if function.name in _DRIVER_TEXT_FUNCTIONS:
            return "store_text"  # in runtime/fallbacks.c; it gives its text through an argument
        return f"return_{_CUDA_ERROR_NOT_INITIALIZED}"

    return_type = abi.load_abi(function.library).return_type(function.name)  # empty if the function is not known
    status_type, failure_status = _failure_enumerator(wrapping.wrappable_libraries()[function.library])
    if return_type in ("", status_type):
        return f"return_{failure_status}"
    if return_type == "float2" and not windows:  # Windows returns so small a struct as an integer
        return "return_real"
    return _FALLBACKS.get(return_type, "return_0")


def _c_array(declaration: str, rows: Sequence[str]) -> Iterator[str]:
    """Yield the lines that define an array. With no rows, it gets one row of zeros."""
    yield f"const {declaration}[] = {{"
    for row in rows or ["{0}"]:
        yield f"    {row},"
    yield "};"


def _c_struct(**fields: str | int) -> str:
    """Return a struct's initialiser. A string is taken for C code, and a boolean becomes 0 or 1."""
    initialisers = []
    for name, value in fields.items():
        if isinstance(value, bool):
            initialisers.append(f".{name} = {int(value)}")
        else:
            initialisers.append(f".{name} = {value}")
    return _c_list(initialisers)


def _c_list(items: Iterable[str]) -> str:
    return "{" + ", ".join(items) + "}"


def _c_version(parts: Sequence[int]) -> str:
    major, minor, patch = (*parts, 0, 0, 0)[:3]
    return f"VERSION({major}, {minor}, {patch})"


def _c_string(text: str) -> str:
    """Return a C string literal, in which each byte that is not a plain character is written in octal."""
    characters = []
    for byte in text.encode():
        if chr(byte) in _PLAIN_CHARACTERS:
            characters.append(chr(byte))
        else:
            characters.append(f"\\{byte:03o}")
    return '"' + "".join(characters) + '"'
