"""Install programs from conda-forge, such as a GCC or a Python, into the cache beside the toolkits.

A prefix is the folder of a conda environment. A spec is conda's form of a requirement, such as `python 3.12.*`.

`PackageSourceOptions` says where packages come from, and where the cache is. An inventory is a stored list of a
folder's files, which shows later whether the folder is still intact. `long_path` lifts Windows' limit on a path's
length.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.remote.conda import Channel
from cuwheel.remote.http import HttpClient
from cuwheel.storage import inventory
from cuwheel.storage.cache import make_cache_key
from cuwheel.storage.files import long_path, remove_tree
from cuwheel.storage.locks import hold_lock
from cuwheel.wheel.target import Target

# A conda environment cannot be moved, so it cannot be installed atomically. This file, written last, marks it as whole.
_FINISHED_MARKER = "cuwheel-installed"

Adjuster = Callable[[Path], bool]  # edits a prefix if it still needs editing, and returns whether it did


def install_and_hold(
    specs: Sequence[str], options: PackageSourceOptions, adjust: Adjuster | None = None
) -> contextlib.AbstractContextManager[Path]:
    """Return a context that gives a prefix with these packages, and installs them if need be."""

    def install(prefix: Path) -> None:
        Channel(options, Target.from_options()).install(specs, prefix)

    first_package = specs[0].split()[0]
    return _holding(f"{first_package}-{make_cache_key(specs)[:8]}", options, install, adjust)


def unpack_and_hold(
    program: str, sha256_by_file: Mapping[str, str], options: PackageSourceOptions, client: HttpClient
) -> contextlib.AbstractContextManager[Path]:
    """Return a context that gives a prefix with exactly these files of the channel, and unpacks them if need be."""

    def unpack(prefix: Path) -> None:
        Channel(options, Target.from_options()).unpack(sha256_by_file, prefix, client)

    return _holding(f"{program}-{make_cache_key(sha256_by_file)[:8]}", options, unpack, adjust=None)


@contextlib.contextmanager
def _holding(
    name: str, options: PackageSourceOptions, fill: Callable[[Path], None], adjust: Adjuster | None
) -> Iterator[Path]:
    """Yield the prefix of this name. If it is absent or damaged, `fill` makes it anew.

    A shared lock is held meanwhile, so that `cuwheel toolkit prune`, which frees cache space, does not delete it.
    """
    prefix = options.cache.root / "toolkits" / "programs" / name
    with hold_lock(prefix.with_name(f"{prefix.name}.lock"), shared=True):
        with hold_lock(prefix.with_name(f"{prefix.name}.install")):
            if not _is_whole(prefix):
                _install(prefix, fill, adjust)
            elif adjust and adjust(prefix):
                inventory.record(long_path(prefix))  # list its files, so that later damage can be detected
        prefix.with_name(f"{prefix.name}.used").touch()  # `toolkit prune` reads the last use from this file's date
        yield prefix


def _is_whole(prefix: Path) -> bool:
    return (prefix / _FINISHED_MARKER).exists() and inventory.is_intact(long_path(prefix))


def _install(prefix: Path, fill: Callable[[Path], None], adjust: Adjuster | None) -> None:
    """Make a prefix anew, in place of whatever is there."""
    remove_tree(prefix)
    fill(prefix)
    if adjust:
        adjust(prefix)
    inventory.record(long_path(prefix))
    (prefix / _FINISHED_MARKER).touch()
