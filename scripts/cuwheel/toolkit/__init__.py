"""`cuwheel toolkit`: install a CUDA toolkit into the cache without root, and list, lock and prune toolkits.

`make_environment` gives the variables that lead a shell to a toolkit. A lock file lists the exact files to install.
"""

from cuwheel.toolkit.command import install, list_releases, make_environment, prune, resolve_release, write_lock

__all__ = ["install", "list_releases", "make_environment", "prune", "resolve_release", "write_lock"]
