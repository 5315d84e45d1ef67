"""Ask git about a repository. Only references and settings are read, which runs no hook and needs no network."""

import os
import shutil
from pathlib import Path

from cuwheel.util import process

_USUAL_BRANCHES = ("main", "master")
# In a hook, git sets these to the repository that the hook belongs to.
_REDIRECTING_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_COMMON_DIR")


def find_root(folder: Path) -> Path | None:
    """Return the top of the git repository that holds a folder. In a worktree or a submodule, `.git` is a file."""
    for candidate in (folder, *folder.parents):
        if (candidate / ".git").exists():
            return candidate
    return None


def default_branch(root: Path) -> str:
    """Return the default branch of `origin`, or else `main` or `master` if it exists, or else the current branch."""
    if remote_head := ask_git(root, "symbolic-ref", "refs/remotes/origin/HEAD"):
        return remote_head.removeprefix("refs/remotes/origin/")
    for name in _USUAL_BRANCHES:
        if ask_git(root, "for-each-ref", f"refs/heads/{name}", f"refs/remotes/origin/{name}"):
            return name
    return ask_git(root, "symbolic-ref", "HEAD").removeprefix("refs/heads/") or _USUAL_BRANCHES[0]


def submodules(root: Path) -> list[str]:
    """Return the paths of the submodules."""
    lines = ask_git(root, "config", "--file", ".gitmodules", "--get-regexp", r"^submodule\..*\.path$").splitlines()
    return [line.partition(".path ")[2] for line in lines]


def ask_git(root: Path, *arguments: str) -> str:
    """Return what a git command prints, or an empty string if it fails, git is absent or `root` is no repository."""
    git = shutil.which("git")
    if git is None or not (root / ".git").exists():
        return ""
    env = {name: value for name, value in os.environ.items() if name not in _REDIRECTING_VARIABLES}
    outcome = process.run([git, *arguments], cwd=root, env=env, logged=False)
    if outcome.code != 0:
        return ""
    return outcome.output.strip()
