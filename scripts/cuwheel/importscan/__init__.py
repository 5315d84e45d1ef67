"""Find out which libraries a wheel's Python code loads, and in which order, without running it."""

from cuwheel.importscan.reader import read_script
from cuwheel.importscan.script import Script, ScriptStep, StepKind

__all__ = ["Script", "ScriptStep", "StepKind", "read_script"]
