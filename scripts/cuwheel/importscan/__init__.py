"""What a wheel's Python code loads, and in which order, found without running it."""

from cuwheel.importscan.reader import read_script
from cuwheel.importscan.script import Script, Step

__all__ = ["Script", "Step", "read_script"]
