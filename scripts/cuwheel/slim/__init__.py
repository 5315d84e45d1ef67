"""`cuwheel slim`: make the device code in a finished wheel smaller."""

from cuwheel.slim.command import slim
from cuwheel.slim.options import SlimOptions

__all__ = ["SlimOptions", "slim"]
