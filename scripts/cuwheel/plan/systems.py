"""The operating systems that a matrix file can name, and GitHub's own runners for them.

The matrix file, .github/cuwheel.yml, lists the systems, CUDA versions and Pythons that a project's CI builds and tests
wheels for. `cuwheel plan` turns it into jobs. A runner is the machine that runs a job, and a label selects it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from cuwheel.errors import InputError
from cuwheel.util.text import did_you_mean


@dataclass(frozen=True)
class SystemDefaults:
    """What the jobs of one system use, unless the matrix file says otherwise."""

    builder_label: str  # the GitHub-hosted runner that builds
    interpreter: str  # the command of the Python that runs cuwheel
    platform: str  # its operating system and CPU, as --platform takes them


LINUX = "linux"
LINUX_AARCH64 = "linux-aarch64"
WINDOWS = "windows"
MACOS = "macos"  # it has no CUDA, and is recognised only so that the plan can say why it has no jobs
SYSTEMS = {
    LINUX: SystemDefaults("ubuntu-24.04", "python3", "linux-x86_64"),
    LINUX_AARCH64: SystemDefaults("ubuntu-24.04-arm", "python3", "linux-aarch64"),
    # The Visual Studio of windows-2022 suits the most CUDA releases.
    WINDOWS: SystemDefaults("windows-2022", "python", "windows-x86_64"),
}
# Regular expressions for the ways to write each system, in lower case and with `-` for `_`.
_SPELLINGS = {
    LINUX: r"(linux|ubuntu)(-(latest|\d\d\.\d\d))?(-(x86-64|x64|amd64))?",
    LINUX_AARCH64: r"(linux|ubuntu)(-(latest|\d\d\.\d\d))?-(arm|arm64|aarch64|sbsa)",
    WINDOWS: r"win(dows)?(-(latest|20\d\d)(-vs20\d\d)?)?(-(x86-64|x64|amd64))?",
    MACOS: r"mac(os)?(-.*)?",
}
_GITHUB_LABEL = re.compile(r"ubuntu-(latest|\d\d\.\d\d)(-arm)?|windows-(latest|20\d\d)(-vs20\d\d)?")


def parse_system(text: str) -> str:
    """Return a system's standard name, from any spelling of it or from the label of a GitHub-hosted runner."""
    word = text.lower().replace("_", "-")
    for system, spellings in _SPELLINGS.items():
        if re.fullmatch(spellings, word):
            return system
    raise InputError(f"{text!r} is not a system that has CUDA wheels; {did_you_mean(text, list(SYSTEMS))}")


def guess_runner_system(labels: Sequence[str], listed_systems: Sequence[str]) -> str:
    """Return the system of a runner that names none: by the labels that GitHub gives it, or as the only one listed."""
    words = {label.lower() for label in labels}
    if "windows" in words:
        return WINDOWS
    if words & {"arm64", "aarch64"}:
        return LINUX_AARCH64
    candidates = set(listed_systems) - {MACOS}
    if "linux" in words:
        candidates.discard(WINDOWS)
    if "x64" in words:
        candidates.discard(LINUX_AARCH64)
    if len(candidates) == 1:
        return candidates.pop()
    return LINUX


def is_github_label(label: str) -> bool:
    """Return whether a label, such as `ubuntu-22.04`, is that of a GitHub-hosted runner."""
    return _GITHUB_LABEL.fullmatch(label.lower()) is not None
