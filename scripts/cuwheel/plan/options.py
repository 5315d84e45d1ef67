"""The flags of `cuwheel plan`, which say what kind of workflow run is being planned."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PlanOptions:
    """What one run of a workflow asks of the matrix file."""

    section: str = ""  # the file's section: `pull-request`, `sweep` (a scheduled run), or empty for the top level
    fork: bool = False  # the run is for a pull request from a fork, whose code must stay off self-hosted runners
    published: bool = False  # the wheels to test come from a package index, so there is nothing to build
    overrides: Mapping[str, str] = field(default_factory=dict)  # lists to replace the file's: {"cuda": "12, 13"}
    keep_names: bool = False  # wheels that differ only in their CUDA version get no local version to tell them apart
    missing_from: str = ""  # an index or a GitHub Release; the builds whose wheels it has get no job
    package: str = ""  # the name and the version to look for there, if not those of pyproject.toml
    package_version: str = ""
    # The builds that get no job because they have failed too often, by id, each with the reason.
    held_back: Mapping[str, str] = field(default_factory=dict)
    token: str = field(default="", repr=False)  # for a private GitHub Release, if not that of GH_TOKEN or GITHUB_TOKEN
