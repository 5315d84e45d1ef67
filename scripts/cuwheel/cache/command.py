"""The entry functions of `cuwheel cache info` and `cuwheel cache prune`.

An entry is what pruning removes as a whole, such as one toolkit or all of uv's cache. A sweep is the scheduled check of
wheels, and its history is what it found before. "Facts" are small records of what was read from a wheel or an index.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

from cuwheel.config import Settings
from cuwheel.results import CacheContents, CacheUse, Result
from cuwheel.storage.cache_contents import CacheEntry, DiskUse, EntryKind, list_entries
from cuwheel.storage.cache_pruning import PruningResult, prune_cache
from cuwheel.util.sizes import format_size, parse_size
from cuwheel.util.text import count_with_noun

_DEFAULT_MAX_SIZE = "50G"


def info(settings: Settings, result: Result | None = None) -> Result:
    """Measure the cache, and return the result with the sizes in `result.cache`. Nothing is changed."""
    result = result or Result()
    with result.step("info") as step:
        result.cache = _measure(list_entries(settings.cache), settings)
        step.reason = f"{format_size(result.cache.bytes)} in {result.cache.root}"
    return result


def prune(
    settings: Settings, result: Result | None = None, dry_run: bool = False, keep: Collection[Path] = ()
) -> Result:
    """Remove the least recently used entries until the cache fits into `settings.max_size`.

    What running jobs need stays, as do sweeps' history and the entries that hold one of the paths in `keep`. If that is
    more than the size allows, the result has a warning.
    """
    result = result or Result()
    with result.step("prune") as step:
        max_bytes = _max_bytes(settings)
        pruned = prune_cache(settings.cache, max_bytes, dry_run=dry_run, keep=keep)
        result.cache = _measure(pruned.kept, settings)
        # Facts are many and small, so they are counted and not listed.
        result.removed = [str(entry.path) for entry in pruned.removed if entry.kind != EntryKind.FACTS]
        verb = "would remove" if dry_run else "removed"
        sizes = f"{format_size(pruned.bytes_after)} of {format_size(pruned.bytes_before)} left"
        step.reason = f"{verb} {count_with_noun(len(pruned.removed), 'entry')}; {sizes}"
        if unlisted := len(pruned.removed) - len(result.removed):
            step.reason += f"; the facts of wheels ({unlisted}) are not listed"
        if max_bytes is not None and pruned.bytes_after > max_bytes:
            result.warnings = [*(result.warnings or ()), _describe_excess(pruned, max_bytes)]
    return result


def prune_if_too_large(settings: Settings, keep: Collection[Path] = ()) -> Result | None:
    """Prune the cache and return the result, or return None, without taking pruning's lock, if it fits."""
    max_bytes = _max_bytes(settings)
    if max_bytes is None or DiskUse(list_entries(settings.cache)).bytes <= max_bytes:
        return None
    return prune(settings, keep=keep)


def _max_bytes(settings: Settings) -> int | None:
    return parse_size(settings.max_size or _DEFAULT_MAX_SIZE, "max-size")


def _measure(entries: Sequence[CacheEntry], settings: Settings) -> CacheUse:
    """Add up the entries by kind. A file that two kinds share by a hard link counts for the first."""
    total = DiskUse([])
    contents = []
    for kind in EntryKind:
        of_kind = [entry for entry in entries if entry.kind == kind]
        bytes_before = total.bytes
        for entry in of_kind:
            total.add(entry)
        if of_kind:
            contents.append(CacheContents(kind.value, total.bytes - bytes_before, len(of_kind)))
    return CacheUse(str(settings.cache.root), total.bytes, _max_bytes(settings), tuple(contents))


def _describe_excess(pruned: PruningResult, max_bytes: int) -> str:
    """Return a sentence that says what pruning was not allowed to remove, and why, with the largest first."""
    # `spared` has the entries that had to stay, by the reason why.
    sizes = {reason: DiskUse(entries).bytes for reason, entries in pruned.spared.items()}
    largest_first = sorted(sizes, key=lambda reason: -sizes[reason])
    reasons = "; ".join(f"{format_size(sizes[reason])} {reason}" for reason in largest_first)
    return f"the cache stays above {format_size(max_bytes)}: {reasons}"
