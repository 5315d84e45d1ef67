"""A finding: one fault or risk in a wheel. The field names are those of the JSON output."""

from dataclasses import dataclass, field

from cuwheel.results.fixes import AutoFix
from cuwheel.util.enums import StrEnum


class Severity(StrEnum):
    """How grave a finding is, the gravest first."""

    ERROR = "error"  # a failure that a user can meet with versions that the wheel allows
    WARNING = "warning"  # a risk that the wheel's maintainer can do something about
    NOTE = "note"


@dataclass(frozen=True)
class Finding:
    """What a rule found, where, and what to do about it."""

    rule: str  # such as missing-library; docs/rules.md has a section for each
    severity: Severity
    binary: str | None  # the member of the wheel that it is about
    library: str | None  # the library that this binary has trouble with
    message: str
    fix: str  # advice for the maintainer
    chain: tuple[str, ...] = ()  # the files that load each other, from the binary to the library
    silenced: str | None = None  # the reason that the setting `ignore` gives, if it matches
    remedies: tuple[AutoFix, ...] = field(default=(), metadata={"private": True})  # fixes for `cuwheel patch`
