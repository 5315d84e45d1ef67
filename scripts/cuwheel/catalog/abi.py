"""The prototypes, struct layouts and enum values of NVIDIA's libraries, and how they differ between CUDA majors.

scripts/abi.py writes a JSON file for each library into data/abi/, from the headers of a few of its releases. Each
release has a letter, `a` for the oldest, and a string of letters stands for a set of releases. A function, a struct or
an enumerator maps each definition that it has had to the releases with that definition:

    "nvJitLinkComplete": {"nvJitLinkResult(nvJitLink*)": "abcd"}

A CUDA major is the first number of a CUDA version, such as 12. An enumerator is one named value of a C enum.
"""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cuwheel.catalog.tables import DATA_FOLDER

Definitions = dict[str, str]  # a prototype, a layout or a value -> the letters of the releases that have it
# The size of an opaque struct matters only if the caller allocates it, and passes it to an initialiser.
_OPAQUE_SUFFIX = "Opaque_t"
_INITIALISER_SUFFIX = "Init_internal"
_SENTINEL_SUFFIX = "_END"  # such an enumerator counts its enum's values, and is never passed
_VERSIONED_SYMBOL = re.compile(r"__(?P<function>nvJitLink\w+?)_\d+_\d+")


def strip_version_from_symbol(symbol: str) -> str:
    """Return a function's own name. nvJitLink's header turns `nvJitLinkCreate` into `__nvJitLinkCreate_12_6`."""
    if match := _VERSIONED_SYMBOL.fullmatch(symbol):
        return match["function"]
    return symbol


@dataclass(frozen=True)
class Abi:
    """The binary interface of one library, in each release that the catalog has."""

    library: str
    releases: dict[str, dict[str, int | str]]  # by letter: its CUDA `major`, its `package` and the package's `version`
    functions: dict[str, Definitions]
    structs: dict[str, Definitions]
    enumerators: dict[str, Definitions]  # by `enum.NAME`

    def letters(self, major: int) -> str:
        """Return the letters of a CUDA major's releases, oldest first."""
        return "".join(letter for letter, release in self.releases.items() if release["major"] == major)

    def has(self, function: str, letters: str) -> bool:
        """Return whether any of these releases has the function."""
        return bool(_in_releases(self.functions.get(function, {}), letters))

    def first_version(self, major: int, functions: Iterable[str] = ()) -> str:
        """Return the version of the major's oldest release that has all these functions, or an empty string."""
        functions = list(functions)
        for letter in self.letters(major):
            if all(self.has(function, letter) for function in functions):
                return str(self.releases[letter]["version"])
        return ""

    def return_type(self, function: str) -> str:
        """Return the type of a function's result, or an empty string for an unknown function."""
        prototype = next(iter(self.functions.get(function, ())), "")
        return prototype.partition("(")[0]

    def enum_of(self, enumerator: str) -> tuple[str, int]:
        """Return the name of the enum that an enumerator belongs to, and its value."""
        key = next(key for key in self.enumerators if key.endswith(f".{enumerator}"))
        oldest_value = next(iter(self.enumerators[key]))
        return key.partition(".")[0], int(oldest_value)

    def difference(self, function: str, built: int, other: int) -> str:
        """Return why a call compiled for the major `built` may not be safe in the major `other`, or an empty string."""
        built_releases = self.letters(built)
        other_releases = self.letters(other)
        if not self.has(function, built_releases):
            return f"{function} is not in cuwheel's catalog of CUDA {built}"
        if not self.has(function, other_releases[-1:]):
            if other > built or self.has(function, other_releases):
                return f"{function} was removed in CUDA {other}"
            return f"{function} does not exist in CUDA {other}"
        letters = "".join(letter for letter in sorted(built_releases + other_releases) if self.has(function, letter))
        prototypes = _in_releases(self.functions[function], letters)
        if len(prototypes) > 1:
            return f"{function} is {self._describe_change(prototypes)}"
        return self._difference_in_types(function, letters)

    def lost_enumerators(self, functions: Iterable[str], built: int, other: int) -> set[str]:
        """Return the enumerators that the functions take in the major `built`, and that the latest of `other` lacks."""
        built_releases = self.letters(built)
        latest_other = self.letters(other)[-1:]
        type_names = {name for function in functions for name in self._types_used_by(function, built_releases)}
        lost = set()
        for type_name in type_names:
            for key in self._passable_enumerators.get(type_name, ()):
                values = self.enumerators[key]
                if _in_releases(values, built_releases) and not _in_releases(values, latest_other):
                    lost.add(key.partition(".")[2])
        return lost

    def _difference_in_types(self, function: str, letters: str) -> str:
        """Return the first struct or enumerator of a function that differs among these releases, in words."""
        for type_name in self._types_used_by(function, letters):
            layouts = _in_releases(self.structs.get(type_name, {}), letters)
            layout_matters = function.endswith(_INITIALISER_SUFFIX) or not type_name.endswith(_OPAQUE_SUFFIX)
            if len(layouts) > 1 and layout_matters:
                return f"{function} takes {type_name}, which is {self._describe_change(layouts)}"
            for key in self._passable_enumerators.get(type_name, ()):
                values = _in_releases(self.enumerators[key], letters)
                if len(values) > 1:
                    return f"{function} takes {key.partition('.')[2]}, which is {self._describe_change(values)}"
        return ""

    def _types_used_by(self, function: str, letters: str) -> list[str]:
        """Return the names of the types in a function's prototype and, in turn, in the members of its structs."""
        prototypes = _in_releases(self.functions.get(function, {}), letters)
        names = _identifiers(prototypes)
        for name in names:  # the list grows while it is walked
            layouts = _in_releases(self.structs.get(name, {}), letters)
            names += [member_type for member_type in _identifiers(layouts) if member_type not in names]
        if "Attribute" in function and any("void*" in prototype for prototype in prototypes):
            names += self._enums_in_no_definition  # an attribute's value may be any of them
        return names

    @cached_property
    def _passable_enumerators(self) -> dict[str, list[str]]:
        """Return the keys of each enum's enumerators, without its sentinel."""
        by_enum: dict[str, list[str]] = {}
        for key in self.enumerators:
            if not key.endswith(_SENTINEL_SUFFIX):
                by_enum.setdefault(key.partition(".")[0], []).append(key)
        return by_enum

    @cached_property
    def _enums_in_no_definition(self) -> list[str]:
        """Return the enums that no prototype or struct names. They can only be passed through a `void*`."""
        definitions: list[str] = []
        for entry in (*self.functions.values(), *self.structs.values()):
            definitions += entry
        return sorted(self._passable_enumerators.keys() - set(_identifiers(definitions)))

    def _describe_change(self, definitions: Definitions) -> str:
        """Return each definition with the last version that has it."""
        parts = []
        for definition, letters in definitions.items():
            version = self.releases[letters[-1]]["version"]
            parts.append(f"`{definition}` in {self.library} {version}")
        return " and ".join(parts)


def _in_releases(definitions: Definitions, letters: str) -> Definitions:
    """Return the definitions that one of these releases has, each with only those releases' letters."""
    narrowed = {}
    for definition, own_letters in definitions.items():
        if shared := "".join(letter for letter in own_letters if letter in letters):
            narrowed[definition] = shared
    return narrowed


def _identifiers(definitions: Iterable[str]) -> list[str]:
    """Return the C identifiers in some definitions, each once."""
    return list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*", " ".join(definitions))))


@functools.cache
def load_abi(library: str) -> Abi:
    """Return the interface of a library such as `cublas`."""
    return Abi(library, **json.loads((DATA_FOLDER / "abi" / f"{library}.json").read_bytes()))
