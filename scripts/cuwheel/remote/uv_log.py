"""Read from uv's log how it came to a solution, or to none.

uv goes on in silence when a page or a wheel cannot be read: it takes an older version, or says that there is no
solution. Only the log of its resolver shows where that may have happened.
"""

import contextlib
import re
from dataclasses import dataclass, field

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

VARIABLES = {"RUST_LOG": "uv_resolver::resolver=debug", "NO_COLOR": "1"}  # these make uv print that log
_LOG_LINE = re.compile(r"(DEBUG|WARN|INFO) ")
_NAME = r"(?P<name>[\w.-]+)(\[[^]]*\])?(\{.*\})?"  # uv adds any extra, and any marker
_SEARCHING = re.compile(rf"DEBUG Searching for a compatible version of {_NAME} \((?P<range>.*)\)")
_SELECTING = re.compile(r"DEBUG Selecting: (?P<name>[\w.-]+)==\S+ \[\w+\] \((?P<filename>\S+\.whl)\)")
_NONE_FOUND = re.compile(rf"DEBUG No compatible version found for: {_NAME}")
_UNREADABLE = re.compile(r"WARN (?P<name>[\w.-]+) (has (an )?(invalid|inconsistent)|could not be fetched)")


@dataclass
class UvLog:
    """What uv's resolver did, by the normalised names of the packages."""

    message: str = ""  # all that uv printed besides the log
    tried: dict[str, list[str]] = field(default_factory=dict)  # the file names of the wheels, in order
    exhausted: set[str] = field(default_factory=set)  # at some point, no version of these was left
    unreadable: set[tuple[str, str]] = field(default_factory=set)  # the package and the file name of a skipped wheel
    _last_ranges: dict[str, str] = field(default_factory=dict)  # the versions that uv last chose from

    @classmethod
    def parse(cls, output: str) -> "UvLog":
        """Read the output of a uv that was run with VARIABLES."""
        log = cls()
        for line in output.splitlines():
            if found := _SEARCHING.match(line):
                log._last_ranges[canonicalize_name(found["name"])] = found["range"]
            elif found := _SELECTING.match(line):
                log.tried.setdefault(canonicalize_name(found["name"]), []).append(found["filename"])
            elif found := _NONE_FOUND.match(line):
                log.exhausted.add(canonicalize_name(found["name"]))
            elif (found := _UNREADABLE.match(line)) and found["name"] in log.tried:
                log.unreadable.add((found["name"], log.tried[found["name"]][-1]))
            elif not _LOG_LINE.match(line):
                log.message += f"{line}\n"
        return log

    def allows(self, package: str, version: Version) -> bool:
        """Return whether a version was among those that uv last chose from. If that is unclear, say yes."""
        with contextlib.suppress(InvalidSpecifier, KeyError):
            alternatives = self._last_ranges[package].split("|")
            return any(SpecifierSet(clauses).contains(version) for clauses in alternatives)
        return True
