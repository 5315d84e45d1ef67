"""`cuwheel build`: a project's wheels, through its own PEP 517 backend."""

from cuwheel.build.command import Built, build, components
from cuwheel.build.validation import validate

__all__ = ["Built", "build", "components", "validate"]
