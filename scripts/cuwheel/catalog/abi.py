"""The prototypes, struct layouts and enum values of NVIDIA's libraries, and how they differ between CUDA majors.

scripts/abi.py writes data/abi/. There, each fact lists the releases in which it holds, a letter for each.
"""

import functools
import json
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

from cuwheel.catalog.tables import DATA

Facts = dict[str, dict[str, str]]  # name -> fact -> releases
# The library allocates these, unless the caller passes its own to an initialiser. Only then does their size matter.
_OPAQUE, _INITIALISER = "Opaque_t", "Init_internal"
_SENTINEL = "_END"  # counts an enum's values, and is none of them


def unversioned(symbol: str) -> str:
    """nvJitLink's header turns `nvJitLinkCreate` into `__nvJitLinkCreate_12_6`."""
    match = re.fullmatch(r"__(nvJitLink\w+?)_\d+_\d+", symbol)
    return match[1] if match else symbol


@dataclass(frozen=True)
class Abi:
    library: str
    releases: dict[str, dict[str, int | str]]
    functions: Facts
    structs: Facts
    enumerators: Facts  # `enum.NAME` -> its value

    def letters(self, major: int) -> str:
        """The major's releases, oldest first."""
        return "".join(letter for letter, release in self.releases.items() if release["major"] == major)

    def has(self, function: str, letters: str) -> bool:
        return bool(_within(self.functions.get(function, {}), letters))

    def first_version(self, major: int, functions: Iterable[str] = ()) -> str:
        """The major's oldest release that is known to have all these functions. Empty if none is."""
        names = list(functions)
        fitting = (one for one in self.letters(major) if all(self.has(name, one) for name in names))
        return next((str(self.releases[letter]["version"]) for letter in fitting), "")

    def result_of(self, function: str) -> str:
        """Its return type, or nothing for an unknown function."""
        return next(iter(self.functions.get(function, ())), "").partition("(")[0]

    def enum_of(self, enumerator: str) -> tuple[str, int]:
        """Its enum, and its value."""
        key = next(key for key in self.enumerators if key.endswith(f".{enumerator}"))
        return key.partition(".")[0], int(next(iter(self.enumerators[key])))

    def difference(self, function: str, built: int, other: int) -> str:
        """Why a call compiled for the major `built` is not known to be safe in `other`. Empty if it is."""
        mine, theirs = self.letters(built), self.letters(other)
        if not self.has(function, mine):
            return f"{function} is not in cuwheel's catalog of CUDA {built}"
        if not self.has(function, theirs[-1:]):
            gone = other > built or self.has(function, theirs)
            return f"{function} {'was removed in' if gone else 'does not exist in'} CUDA {other}"
        letters = "".join(letter for letter in sorted(mine + theirs) if self.has(function, letter))
        if len(prototypes := _within(self.functions[function], letters)) > 1:
            return f"{function} is {self._contrast(prototypes)}"
        for name in self._reachable(function, letters):
            layouts = _within(self.structs.get(name, {}), letters)
            if len(layouts) > 1 and (function.endswith(_INITIALISER) or not name.endswith(_OPAQUE)):
                return f"{function} takes {name}, which is {self._contrast(layouts)}"
            for key in self._members.get(name, ()):
                if len(values := _within(self.enumerators[key], letters)) > 1 and not key.endswith(_SENTINEL):
                    return f"{function} takes {key.partition('.')[2]}, which is {self._contrast(values)}"
        return ""

    def lost_enumerators(self, functions: Iterable[str], built: int, other: int) -> set[str]:
        """Those that the functions can take in `built`, and that the latest release of `other` does not have."""
        mine, latest = self.letters(built), self.letters(other)[-1:]
        return {
            key.partition(".")[2]
            for name in {name for function in functions for name in self._reachable(function, mine)}
            for key in self._members.get(name, ())
            if _within(self.enumerators[key], mine) and not _within(self.enumerators[key], latest)
            if not key.endswith(_SENTINEL)
        }

    def _reachable(self, function: str, letters: str) -> list[str]:
        """Its structs and enums. An attribute's value is a `void*`, so may be any enum that no prototype names."""
        prototypes = " ".join(_within(self.functions.get(function, {}), letters))
        names = _words(prototypes)
        for name in names:
            names += [
                word for word in _words(" ".join(_within(self.structs.get(name, {}), letters))) if word not in names
            ]
        return names + (self._unnamed if "Attribute" in function and "void*" in prototypes else [])

    @cached_property
    def _members(self) -> dict[str, list[str]]:
        members: dict[str, list[str]] = {}
        for key in self.enumerators:
            members.setdefault(key.partition(".")[0], []).append(key)
        return members

    @cached_property
    def _unnamed(self) -> list[str]:
        facts = (fact for table in (self.functions, self.structs) for entry in table.values() for fact in entry)
        return sorted(self._members.keys() - set(_words(" ".join(facts))))

    def _contrast(self, facts: dict[str, str]) -> str:
        return " and ".join(
            f"`{fact}` in {self.library} {self.releases[letters[-1]]['version']}" for fact, letters in facts.items()
        )


def _within(facts: dict[str, str], letters: str) -> dict[str, str]:
    kept = {fact: "".join(letter for letter in where if letter in letters) for fact, where in facts.items()}
    return {fact: where for fact, where in kept.items() if where}


def _words(text: str) -> list[str]:
    return list(dict.fromkeys(re.findall(r"[A-Za-z_]\w*", text)))


@functools.cache
def of(library: str) -> Abi:
    return Abi(library, **json.loads((DATA / "abi" / f"{library}.json").read_bytes()))
