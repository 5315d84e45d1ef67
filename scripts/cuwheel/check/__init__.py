"""`cuwheel check`: predict where a wheel will and will not load, without running it."""

from cuwheel.check.command import check

__all__ = ["check"]
