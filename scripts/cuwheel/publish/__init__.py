"""`cuwheel publish`: upload the wheels that passed their tests to a GitHub Release."""

from cuwheel.publish.command import publish

__all__ = ["publish"]
