"""What `cuwheel init` found in a repository, and what it did to each file. The field names are in the JSON output."""

from dataclasses import dataclass, field

from cuwheel.util.enums import StrEnum


class FileStatus(StrEnum):
    """What became of a file."""

    WRITTEN = "written"  # it did not exist
    UPDATED = "updated"
    REMOVED = "removed"
    KEPT = "kept"
    OUT_OF_DATE = "out of date"  # it needs a change that was not made


@dataclass
class SetupFile:
    """One file that `init` looks after."""

    path: str  # within the repository, with forward slashes
    status: FileStatus
    reason: str = ""
    differences: list[str] = field(default_factory=list)  # what is out of date, as lines of a diff or as sentences


@dataclass
class Setup:
    """The outcome of `init`."""

    repository: str  # its top folder
    uses: str  # where the workflows take cuwheel's actions from, as OWNER/REPO@REF
    found: dict[str, str] = field(default_factory=dict)  # facts about the project, by topic
    files: list[SetupFile] = field(default_factory=list)
    next_steps: list[str] = field(default_factory=list)
