"""Parse a wheel's file name. It may end in a variant label, as in PEP 825: `a-1.0-py3-none-any-cu12.whl`."""

import functools
import re
from dataclasses import dataclass

from packaging.tags import Tag
from packaging.utils import parse_wheel_filename
from packaging.version import Version

from cuwheel.errors import InputError

# A name of six parts has either a build tag or a variant label. Only a build tag starts with a digit.
_FILENAME = re.compile(
    r"(?P<stem>[^-]+-[^-]+(?:-[0-9][^-]*)?)"
    r"-(?P<python>[^-0-9][^-]*)"
    r"-(?P<abi>[^-]+)"
    r"-(?P<platform>[^-]+)"
    r"(?:-(?P<variant>[0-9a-z_.]+))?"
    r"\.whl"
)
# No file system takes a longer name. The limit matters because each dot in the tags multiplies their number.
_LONGEST_FILENAME = 255


@dataclass(frozen=True)
class WheelName:
    """The parts of a wheel's file name."""

    name: str  # the project's, normalised
    version: Version
    tags: frozenset[Tag]  # every combination that `python`, `abi` and `platform` stand for
    stem: str  # the name, the version and any build tag, as they are written
    python: str  # `python`, `abi` and `platform` are the tags as written, such as `py2.py3`
    abi: str
    platform: str
    variant: str  # the label, or an empty string

    @property
    def without_variant(self) -> str:
        """Return the file name without its variant label, which installers do not take yet."""
        return f"{self.stem}-{self.python}-{self.abi}-{self.platform}.whl"

    @property
    def tags_and_variant(self) -> tuple[str, ...]:
        """Return the parts that tell this wheel from the other wheels of its release."""
        return self.python, self.abi, self.platform, self.variant

    def for_platform(self, platform: str) -> str:
        """Return the file name with another platform tag."""
        parts = (self.stem, self.python, self.abi, platform, self.variant)
        return "-".join(part for part in parts if part) + ".whl"


@functools.lru_cache(4096)
def parse_name(filename: str) -> WheelName:
    """Return the parts of a wheel's file name, or raise InputError if it is no such name."""
    if len(filename) > _LONGEST_FILENAME:
        raise _bad_name_error(filename)
    match = _FILENAME.fullmatch(filename)
    if match is None:
        raise _bad_name_error(filename)
    without_variant = "-".join(match.group("stem", "python", "abi", "platform")) + ".whl"
    try:
        name, version, _build_tag, tags = parse_wheel_filename(without_variant)
    except ValueError:
        raise _bad_name_error(filename) from None
    return WheelName(name, version, tags, **match.groupdict(default=""))


def _bad_name_error(filename: str) -> InputError:
    example = "name-1.0-cp312-cp312-linux_x86_64.whl"
    return InputError(f"{filename} is not a wheel: a wheel has a name such as {example}")
