"""`cuwheel sweep`: try wheels with today's newest dependencies, and say what broke since the last time."""

from cuwheel.sweep.command import sweep

__all__ = ["sweep"]
