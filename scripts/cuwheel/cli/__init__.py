"""The `cuwheel` command."""

from cuwheel.cli.program import main

__all__ = ["main"]
