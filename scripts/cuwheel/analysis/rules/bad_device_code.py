"""The rule `bad-device-code`: the driver cannot load a fatbin, which is a container of compiled GPU kernels.

`cuwheel smoke`, which tests a wheel on a real GPU, reports it. `cuwheel check` does not look for it. It is declared
here so that it can be silenced, and described in a SARIF report.
"""

from cuwheel.analysis.rule import Rule

RULE = Rule(name="bad-device-code", summary="The driver cannot load a fatbin that is meant for the GPU.")
