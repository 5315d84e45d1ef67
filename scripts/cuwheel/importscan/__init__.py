"""Find out which libraries a wheel's Python code loads, and in which order, without running it.

`read_script` returns that outline as a `Script`. Each `ScriptStep` in it is one action, such as an import or a dlopen.
"""

from cuwheel.importscan.script import Script, ScriptStep, StepKind
from cuwheel.importscan.script_reader import read_script

__all__ = ["Script", "ScriptStep", "StepKind", "read_script"]
