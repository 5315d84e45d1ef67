"""`cuwheel build`: a project's wheels, through its own PEP 517 backend."""

from cuwheel.build.command import Built, build

__all__ = ["Built", "build"]
