"""Programs from conda-forge, in the cache beside the toolkits."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from cuwheel.config.index_options import IndexOptions
from cuwheel.remote.conda import Channel
from cuwheel.storage import inventory
from cuwheel.storage.cache import digest
from cuwheel.storage.files import locked, long, remove_tree
from cuwheel.wheel.target import Target

_DONE = "cuwheel-installed"


@contextlib.contextmanager
def installed(
    specs: Sequence[str], options: IndexOptions, adjust: Callable[[Path], bool] = lambda _: False
) -> Iterator[Path]:
    """A conda environment cannot be moved, so a file marks it as whole. `toolkit prune` spares it while it is held.

    `adjust` edits it where that is still needed, and returns whether it did.
    """
    prefix = options.cache.root / "toolkits" / "programs" / f"{specs[0].split()[0]}-{digest(specs)[:8]}"
    with locked(prefix.with_name(f"{prefix.name}.lock"), shared=True):
        with locked(prefix.with_name(f"{prefix.name}.install")):
            if not ((prefix / _DONE).exists() and inventory.is_whole(long(prefix))):
                remove_tree(prefix)
                Channel(options, Target.chosen()).install(specs, prefix)
                adjust(prefix)
                inventory.record(long(prefix))
                (prefix / _DONE).touch()
            elif adjust(prefix):
                inventory.record(long(prefix))
        prefix.with_name(f"{prefix.name}.used").touch()
        yield prefix
