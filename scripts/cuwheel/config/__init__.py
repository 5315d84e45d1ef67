"""Settings: the table of options, and how flags, variables and pyproject.toml fill it in.

`load` returns the `Settings`, and the other classes are the types of some of them. `FailOn` says which findings fail a
command, `Ignore` silences a rule, and `Override` holds settings for some builds alone. `LowerBoundPolicy` chooses the
oldest NVIDIA package to require. `Format` and `Shell` say how a result and its variables are printed.
"""

from cuwheel.config.choices import FailOn, Format, LowerBoundPolicy, Shell
from cuwheel.config.loading import load
from cuwheel.config.settings import DEFAULT_CUDA, Ignore, Override, Settings

__all__ = ["DEFAULT_CUDA", "FailOn", "Format", "Ignore", "LowerBoundPolicy", "Override", "Settings", "Shell", "load"]
