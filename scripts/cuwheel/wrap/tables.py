"""Write the C, assembly and linker tables that make the runtime into one wheel's wrapper."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cuwheel.catalog import abi, releases, wrapping
from cuwheel.catalog.versions import numbers
from cuwheel.catalog.wrapping import DRIVER, Wrappable
from cuwheel.wrap.imports import CUDART, Function, Unit

BIND_ALL = "cuwheel_bind_all"
_DRIVER_FAILURE = 3  # CUDA_ERROR_NOT_INITIALIZED
_DRIVER_TEXTS = ("cuGetErrorName", "cuGetErrorString")
_UNBOUNDED = "~0u"
_HARMLESS = {"char*": "return_text", "f32": "return_real", "f64": "return_real", "double2": "return_complex"}


@dataclass
class Tables:
    unit: Unit
    majors: Sequence[int]  # newest first
    project: str
    advice: dict[int, str]  # what to `pip install` for each major
    homes: dict[str, str] = field(default_factory=dict)  # Windows: the end of a copy's folder -> the way to the site

    def files(self) -> dict[str, str]:
        sizes = {"MAJORS": self.majors, "LIBRARIES": self.libraries, "FUNCTIONS": self.unit.functions}
        exports = {"exports.def": self._exports()} if self.unit.windows else {"versions.map": self._versions()}
        return {
            "sizes.h": "".join(f"#define {name} {max(len(items), 1)}\n" for name, items in sizes.items()),
            "tables.c": "\n".join(self._source()) + "\n",
            "functions.inc": "".join(self._stubs()),
            **{name: "\n".join(lines) + "\n" for name, lines in exports.items()},
        }

    @cached_property
    def libraries(self) -> list[Wrappable]:
        """Those that are called, and those that they need."""
        known, names = wrapping.wrappable(), set(self.unit.called)
        names |= {need for name in names for major in self.majors for need in known[name].needed(major)}
        return [library for library in known.values() if library.name in names]

    def _bits(self, names: Iterable[str]) -> int:
        wanted = set(names)
        return sum(1 << at for at, library in enumerate(self.libraries) if library.name in wanted)

    def _partners(self, library: Wrappable) -> set[str]:
        """What must be of one major with it."""
        reads = library.not_older_than if library.name in self.unit.called else ()
        return {*library.needs, *reads} & {one.name for one in self.libraries}

    def _group(self, library: Wrappable) -> set[str]:
        group = {library.name}
        for _ in self.libraries:
            for one in self.libraries:
                if group & (linked := {one.name, *self._partners(one)}):
                    group |= linked
        return group

    def _source(self) -> Iterator[str]:
        yield '#include "wrapper.h"'
        yield f"const char project[] = {_quoted(self.project)};"
        for status in sorted({_DRIVER_FAILURE, 0, *(_failure(library)[1] for library in self.libraries)}):
            yield f"__attribute__((unused)) static long long return_{status}(void) {{ return {status}; }}"
        yield from _array("struct major majors", (f"{m}, {_quoted(self.advice.get(m, ''))}" for m in self.majors))
        yield from _array("struct library libraries", map(self._library, self.libraries))
        rows = list(map(self._function, self.unit.functions)) or ['"", "", "", NOWHERE']
        yield from _array("struct function functions", rows)
        if self.unit.windows:
            homes = (", ".join(map(self._path, pair)) for pair in sorted(self.homes.items(), key=lambda p: -len(p[0])))
            yield from _array("struct home homes", (*homes, "NULL"))

    def _path(self, path: str) -> str:
        return _quoted(path.replace("/", "\\") if self.unit.windows else path)

    def _companion(self, library: Wrappable) -> str:
        if not library.companion:
            return "NULL"
        return _quoted(f"{library.windows_companion}%u%u.dll" if self.unit.windows else f"{library.companion}.%u.%u")

    def _library(self, library: Wrappable) -> str:
        ((how, function),) = library.asked_by.items()
        firsts = sorted(
            (numbers(version), release)
            for major in self.majors
            for release, version in releases.first_versions(library.component.name, major).items()
        )
        pairs = "".join(f"{{{_version(version)}, {_version(numbers(release))}}}, " for version, release in firsts)
        fields = (
            _quoted(function),
            int(how == "property"),
            self._companion(library),
            int(library.beside),
            int(library.name in self.unit.called),
            self._bits(self._group(library)),
            self._bits(library.not_older_than),
            f"(const struct release[]){{{pairs}{{0, 0}}}}" if pairs else "NULL",
            "{" + ", ".join(f"{{{self._edition(library, major)}}}" for major in self.majors) + "}",
        )
        return ", ".join(map(str, fields))

    def _edition(self, library: Wrappable, major: int) -> str:
        """In its own major a binary takes what it would have linked. In another, only what the catalog covers."""
        own, known = major == self.unit.major, major in library.sonames
        soname = self.unit.file_name(library.name, major)
        if not soname:
            return "NULL"
        lowest, below = (_version(numbers(bound)) for bound in library.span(major)) if known else ("0", _UNBOUNDED)
        if not own:
            parts = 3 if "property" in library.asked_by else 2
            lowest = _version(numbers(abi.of(library.name).first_version(major))[:parts])
        elif major + 1 not in library.sonames:
            below = _UNBOUNDED
        needs = self._bits(library.needed(major))
        folder = self._path(library.pip_folder(major, self.unit.windows))
        return f"{_quoted(soname)}, {folder}, {lowest}, {below}, {needs}"

    def _function(self, function: Function) -> str:
        places = {library.name: str(at) for at, library in enumerate(self.libraries)}
        place = (places | {DRIVER: "DRIVER", CUDART: "CUDART"})[function.library]
        texts = ", ".join(map(_quoted, (function.symbol, function.version, function.name)))
        return f"{texts}, {place}, {int(function.weak)}, (void *){_fallback(function, self.unit.windows)}"

    def _stubs(self) -> Iterator[str]:
        for number, function in enumerate(self.unit.functions):
            if function.library == CUDART:
                yield f"forward {function.symbol}, {number}\n"
                yield f".symver cuwheel_forward_{number}, {function.symbol}@{function.version}\n"
            else:
                yield f"trampoline {function.symbol}, {number}\n"

    def _exports(self) -> list[str]:
        return ["EXPORTS", BIND_ALL, *(function.symbol for function in self.unit.functions)]

    def _versions(self) -> Iterator[str]:
        """Imports keep their symbol versions, or any library in the global scope could capture them.

        cudart's version comes first: its symbols are not the default ones, and an unversioned import accepts that
        only of the first. They are not listed, or the linker would take each stub for the function that it leads to.
        """
        names: dict[str, list[str]] = {}
        for function in sorted(self.unit.functions, key=lambda one: one.library != CUDART):
            names.setdefault(function.version, []).extend([f"{function.symbol};"] * (function.library != CUDART))
        for version in self.unit.sonames.values():
            names.setdefault(version, [])
        for version, symbols in names.items():
            yield f"{version} {{ {'global: ' * bool(symbols)}{' '.join(symbols)} }};"
        yield f"CUWHEEL_1 {{ global: {BIND_ALL}; local: *; }};"


def _array(declaration: str, rows: Iterable[str]) -> Iterator[str]:
    yield f"const {declaration}[] = {{"
    yield from [f"    {{{row}}}," for row in rows] or ["    {0},"]
    yield "};"


def _version(parts: Sequence[int]) -> str:
    return f"VERSION({', '.join(map(str, (*parts, 0, 0, 0)[:3]))})"


def _failure(library: Wrappable) -> tuple[str, int]:
    return abi.of(library.name).enum_of(library.failure)


def _fallback(function: Function, windows: bool) -> str:
    """What answers when the library is absent: its failure status or, for another return type, something harmless."""
    if function.library == CUDART:
        return "NULL"
    if function.library == DRIVER:
        return "store_text" if function.name in _DRIVER_TEXTS else f"return_{_DRIVER_FAILURE}"
    result = abi.of(function.library).result_of(function.name)
    status, value = _failure(wrapping.wrappable()[function.library])
    if result in ("", status):
        return f"return_{value}"
    small_struct = "return_0" if windows else "return_real"  # Windows returns it as an integer
    return (_HARMLESS | {"float2": small_struct}).get(result, "return_0")


def _quoted(text: str) -> str:
    """A C string. Anything but plain characters is written in octal."""
    plain = (
        chr(b) if b < 128 and (chr(b).isalnum() or chr(b) in "._-/ =<>,'") else f"\\{b:03o}" for b in text.encode()
    )
    return f'"{"".join(plain)}"'
