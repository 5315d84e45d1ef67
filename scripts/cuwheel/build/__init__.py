"""`cuwheel build`: a project's wheels, through its own PEP 517 backend.

`Built` is what later steps must know of those wheels, such as the Python that built each.
"""

from cuwheel.build.command import Built, build

__all__ = ["Built", "build"]
