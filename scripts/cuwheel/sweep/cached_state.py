"""Find the state file, in the cache, of a sweep that was given no --state.

The state holds what the last sweep found. Two sweeps that ask different questions must not share one, or each would
report the other's problems as gone. So the file's name is a hash of the question.

A sweep is the scheduled check of wheels against their newest dependencies. Its state has an entry, a `Swept`, for each
wheel. With a smoke test, it also installs and imports each. Its "operands" are its positional arguments.

The setting `fail_on` says which findings count as a failure: errors, warnings too, or none.
"""

import glob
import os
from collections.abc import Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from cuwheel.analysis.sweep_state import read_state
from cuwheel.config import Settings
from cuwheel.remote import constraints
from cuwheel.remote.urls import without_credentials
from cuwheel.results.matrix import Swept
from cuwheel.smoke import SmokeOptions
from cuwheel.storage.cache import make_cache_key

_NAME_LENGTH = 16
# The settings that change which problems a sweep finds. One that is at its default is left out of the hash, so that a
# setting can be added here without anyone's history being lost.
_LOCATION_SETTINGS = ("constraint", "index_url", "extra_index_url", "find_links")
_CHECK_SETTINGS = (
    "no_index",
    "extra",
    "platform",
    "python_version",
    "torch",
    "arch",
    "driver",
    "fail_on",
    "with_",
)
_SMOKE_SETTINGS = ("test_command", "require_gpu", "cpu_tests")


def choose_path(wheels: Sequence[str], settings: Settings, smoke_options: SmokeOptions | None) -> Path:
    """Return the state file for these WHEEL operands, settings and options of a smoke test."""
    question: dict[str, object] = {"wheels": sorted(map(_identify_operand, wheels))}
    names = [*_LOCATION_SETTINGS, *_CHECK_SETTINGS]
    if smoke_options:
        question["smoke"] = [smoke_options.project, smoke_options.python, smoke_options.cuda]
        names += _SMOKE_SETTINGS
    for name in names:
        value = getattr(settings, name)
        if value == getattr(Settings(), name):
            continue
        if name in _LOCATION_SETTINGS:
            locations = [value] if isinstance(value, str) else value
            value = [_identify_location(location) for location in locations]
        question[name] = value
    return _path_for(make_cache_key(question), settings)


def read_earlier_release_state(
    wheels: Sequence[str], settings: Settings, constraint_lines: Sequence[str]
) -> list[Swept]:
    """Return the entries that an earlier cuwheel kept, which named the file by the operands and the platform alone.

    An entry whose dependencies break this sweep's constraints is some other sweep's, and is left out.
    """
    entries = read_state(_path_for(make_cache_key(wheels, settings.platform), settings))
    return [entry for entry in entries if _meets_constraints(constraint_lines, entry)]


def _path_for(key: str, settings: Settings) -> Path:
    return settings.cache.root / "sweeps" / f"{key[:_NAME_LENGTH]}.json"


def _identify_operand(operand: str) -> str:
    """Return a file, a folder or a glob as an absolute path, since every project has a `dist`. A requirement stays."""
    path = os.path.expanduser(operand)
    if os.path.exists(path) or glob.glob(path, recursive=True):
        return os.path.abspath(path)
    return operand


def _identify_location(location: str) -> str:
    """Return a path as an absolute one, and a URL without its password, which may be a new token in each run."""
    if "://" in location:
        return without_credentials(location)
    return os.path.abspath(location)


def _meets_constraints(constraint_lines: Sequence[str], entry: Swept) -> bool:
    for constraint in constraints.requirements(constraint_lines):
        version = entry.dependencies.get(canonicalize_name(constraint.name))
        if version and not constraint.marker and not constraint.specifier.contains(version, prereleases=True):
            return False
    return True
