"""The operating systems of a matrix, and GitHub's own runners for them."""

import re
from dataclasses import dataclass

from cuwheel.errors import InputError
from cuwheel.util.text import suggestion


@dataclass(frozen=True)
class System:
    hosted: str  # the label of the runner that builds, unless the file names another
    interpreter: str


SYSTEMS = {
    "linux": System("ubuntu-24.04", "python3"),
    "linux-aarch64": System("ubuntu-24.04-arm", "python3"),
    "windows": System("windows-2022", "python"),  # its Visual Studio suits the most CUDA releases
}
MACOS = "macos"
_HOSTED = re.compile(r"ubuntu-(latest|\d\d\.\d\d)(-arm)?|windows-(latest|20\d\d)(-vs20\d\d)?")
_SPELLINGS = {
    r"(linux|ubuntu)(-(latest|\d\d\.\d\d))?(-(x86-64|x64|amd64))?": "linux",
    r"(linux|ubuntu)(-(latest|\d\d\.\d\d))?-(arm|arm64|aarch64|sbsa)": "linux-aarch64",
    r"win(dows)?(-(latest|20\d\d)(-vs20\d\d)?)?(-(x86-64|x64|amd64))?": "windows",
    r"mac(os)?(-.*)?": MACOS,
}


def parse(text: str) -> str:
    """A system's name, from that or from the label of one of GitHub's runners."""
    word = text.lower().replace("_", "-")
    if name := next((name for pattern, name in _SPELLINGS.items() if re.fullmatch(pattern, word)), None):
        return name
    raise InputError(f"{text!r} is not a system that has CUDA wheels; {suggestion(text, list(SYSTEMS))}")


def is_hosted(labels: tuple[str, ...]) -> bool:
    return len(labels) == 1 and _HOSTED.fullmatch(labels[0].lower()) is not None
