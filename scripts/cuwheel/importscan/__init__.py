"""Find out which libraries a wheel's Python code loads, and in which order, without running it.

`script_reader` returns that outline as a `Script`. Each `ScriptStep` in it is one action, such as a dlopen.
"""

from cuwheel.importscan.script import Script, ScriptStep, StepKind

__all__ = ["Script", "ScriptStep", "StepKind"]
