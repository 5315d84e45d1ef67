from cuwheel.toolkit.cache_pruning import parse_size  # ALIAS

__all__ = ["parse_size"]
