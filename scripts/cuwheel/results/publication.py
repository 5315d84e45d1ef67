"""What `cuwheel publish` did to a GitHub Release. The field names are those of the JSON output.

A wheel has "passed" if the JSON report of a test, from `cuwheel smoke` or `cuwheel ship`, shows that it worked.
"""

from dataclasses import dataclass, field

from cuwheel.util.enums import StrEnum


class UploadStatus(StrEnum):
    """What became of a wheel, or would in a dry run."""

    UPLOADED = "uploaded"
    KEPT = "kept"  # the release already had these very bytes
    REPLACED = "replaced"  # it took the place of a file with its name and other bytes
    WITHHELD = "withheld"  # no report shows that it passed


@dataclass
class PublishedWheel:
    """One wheel that `publish` was given."""

    path: str
    sha256: str
    status: UploadStatus
    reason: str = ""  # what shows that it passed, or why it is withheld
    url: str = ""  # where it can be downloaded; empty until the release is published


@dataclass
class Publication:
    """The outcome of `publish`."""

    repository: str  # as OWNER/NAME
    tag: str
    url: str = ""  # of the release's page; empty if there is no release yet
    is_draft: bool = False
    wheels: list[PublishedWheel] = field(default_factory=list)
    is_dry_run: bool = False

    def describe_status(self, wheel: PublishedWheel) -> str:
        """Return a wheel's status for a person, who must not take a dry run for an upload."""
        if self.is_dry_run:
            return f"would be {wheel.status}"
        return wheel.status
