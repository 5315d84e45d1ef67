"""`cuwheel toolkit`: install a CUDA toolkit into the cache without root, and list, lock and prune toolkits.

`make_environment` gives the variables that lead a shell to a toolkit. A lock file lists the exact files to install.
`resolve_release` gives the exact release, such as 12.6.3, that `install` would take for a version such as 12.
"""

from cuwheel.toolkit.command import install, list_releases, make_environment, prune, resolve_release, write_lock

__all__ = ["install", "list_releases", "make_environment", "prune", "resolve_release", "write_lock"]
