from cuwheel.toolkit.command import list_releases, write_lock  # ALIAS

__all__ = ["list_releases", "write_lock"]
