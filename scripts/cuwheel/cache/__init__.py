"""`cuwheel cache info` and `cuwheel cache prune`: measure cuwheel's cache, and bound it."""

from cuwheel.cache.command import info, prune, prune_if_too_large

__all__ = ["info", "prune", "prune_if_too_large"]
