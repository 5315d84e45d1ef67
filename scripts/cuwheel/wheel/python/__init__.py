"""What a wheel's Python code loads, and in which order, found without running it."""

from cuwheel.wheel.python.reader import read_script
from cuwheel.wheel.python.script import Script, Step

__all__ = ["Script", "Step", "read_script"]
