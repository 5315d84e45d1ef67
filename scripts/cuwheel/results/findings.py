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
    """What a rule (a check for one kind of fault) found, where, and what to do about it."""

    rule: str  # such as missing-library; docs/rules.md has a section for each
    severity: Severity
    binary: str | None  # the path, within the wheel, of the file that it is about
    library: str | None  # the library that this binary has trouble with
    message: str
    fix: str  # advice in words, for a person to follow
    chain: tuple[str, ...] = ()  # the files from `binary` to `library`, where each file loads the next
    silenced: str | None = None  # if the user's setting `ignore` silences the finding, the reason given there
    # The edits with which `cuwheel patch` fixes it automatically. "private" keeps a field out of the JSON output.
    remedies: tuple[AutoFix, ...] = field(default=(), metadata={"private": True})
