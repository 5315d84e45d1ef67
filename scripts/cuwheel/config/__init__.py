"""Settings: the table of options, and how flags, variables and pyproject.toml fill it in."""

from cuwheel.config.choices import FailOn, Format, LowerBoundPolicy, Shell
from cuwheel.config.loading import load
from cuwheel.config.settings import DEFAULT_CUDA, Ignore, Override, Settings

__all__ = ["DEFAULT_CUDA", "FailOn", "Format", "Ignore", "LowerBoundPolicy", "Override", "Settings", "Shell", "load"]
