from cuwheel.toolkit.sources.redist_manifest import parse_manifest as read  # ALIAS

__all__ = ["read"]
