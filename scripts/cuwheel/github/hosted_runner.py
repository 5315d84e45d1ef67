"""Make room for a build on one of GitHub's own Linux runners: delete software that no wheel needs, and add swap.

Such a runner is a virtual machine that is thrown away after the job, and has sudo without a password. On any other
machine nothing is changed. A job may well pass without the room, so a failure here only skips the step.

scripts/job_preparation.py uses this before any dependency is installed, so it imports only the standard library.
"""

import os
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path

from cuwheel.github import container_paths

# Android's SDK, .NET, Haskell and Swift. Compilers for C, C++, Fortran, Rust and Go, CMake, Java and Node.js all stay.
UNUSED_SOFTWARE = ("/usr/local/lib/android", "/usr/share/dotnet", "/usr/local/.ghcup", "/opt/ghc", "/usr/share/swift")
SPARE_DISK = "/mnt"  # some runners have a second disk there
_SWAP_FILE = "cuwheel.swap"
_GB = 1 << 30
_GB_LEFT_FOR_THE_JOB = 5


class SkippedError(Exception):
    """A step was not done, and the message says why."""


def is_github_hosted() -> bool:
    """Return whether this job runs on one of GitHub's own machines, and not on a self-hosted runner."""
    return os.environ.get("RUNNER_ENVIRONMENT") == "github-hosted"


def free_disk() -> str:
    """Delete the preinstalled software that no wheel needs, and return what that gained."""
    _require_disposable_machine()
    folders = [Path(folder) for folder in UNUSED_SOFTWARE]
    if tool_cache := os.environ.get("RUNNER_TOOL_CACHE"):
        folders.append(Path(tool_cache, "CodeQL"))
    needed_paths = _list_needed_paths()
    unused = [folder for folder in folders if folder.is_dir() and not _holds_any(folder, needed_paths)]
    if not unused:
        raise SkippedError("this runner has none of the software that would be deleted")

    free_before = _free_gb(Path.cwd())
    _sudo("rm", "-rf", "--one-file-system", "--", *unused)
    free_now = _free_gb(Path.cwd())
    return f"deleted {', '.join(map(str, unused))}; {free_now:.0f} GB free, from {free_before:.0f}"


def add_swap(gigabytes: int) -> str:
    """Add a swap file beside the swap that the runner has, and return where it is."""
    _require_disposable_machine()
    path = _choose_swap_folder(gigabytes) / _SWAP_FILE
    if path.exists():
        raise SkippedError(f"an earlier step has added {path}")
    try:
        _sudo("fallocate", "--length", str(gigabytes * _GB), path)
        _sudo("chmod", "600", path)
        _sudo("mkswap", path)
        _sudo("swapon", path)
    except SkippedError:
        if path.exists():
            _sudo("rm", "-f", "--", path)
        raise
    return f"{gigabytes} GB in {path}"


def _require_disposable_machine() -> None:
    if not is_github_hosted():
        raise SkippedError("this runner is not one of GitHub's own, so it is left as it is")
    if os.environ.get("RUNNER_OS") != "Linux":
        raise SkippedError("it is done only on Linux")
    if container_paths.find_mounts():
        raise SkippedError("a job in a container cannot change its host")


def _list_needed_paths() -> list[Path]:
    """Return what must survive: this Python and those on PATH, the workspace, cuwheel and its cache."""
    paths = [sys.executable, sys.base_prefix, os.getcwd(), __file__, os.environ.get("CUWHEEL_CACHE_DIR", ".")]
    for folder in os.get_exec_path():
        for name in ("python", "python3"):
            if python := shutil.which(name, path=folder):
                paths.append(python)
    return [Path(path).resolve() for path in paths]


def _holds_any(folder: Path, paths: Sequence[Path]) -> bool:
    return any(path.is_relative_to(folder.resolve()) for path in paths)


def _choose_swap_folder(gigabytes: int) -> Path:
    """Return the second disk if it has room, or else the runner's work folder."""
    work_folder = Path(os.environ["RUNNER_TEMP"]).parent  # the runner empties RUNNER_TEMP, and swap cannot be deleted
    for folder in (Path(SPARE_DISK), work_folder):
        if folder.is_dir() and _free_gb(folder) >= gigabytes + _GB_LEFT_FOR_THE_JOB:
            return folder
    raise SkippedError(
        f"the disk has {_free_gb(work_folder):.0f} GB free, which is too little for {gigabytes} GB of swap and the job;"
        " set free-disk, or ask for less"
    )


def _free_gb(folder: Path) -> float:
    return shutil.disk_usage(folder).free / _GB


def _sudo(program: str, *arguments: str | Path) -> None:
    command = ["sudo", "--non-interactive", program, *map(str, arguments)]
    try:
        completed = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    except OSError as error:
        raise SkippedError(f"sudo cannot be run: {error.strerror}") from None
    if completed.returncode:
        last_line = completed.stderr.strip().rpartition("\n")[2]
        raise SkippedError(f"{program} failed: {last_line}")
