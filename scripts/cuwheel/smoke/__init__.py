"""`cuwheel smoke`: install a wheel, import it and, with a GPU, load its kernels and try its libraries.

`STEPS` names the steps in its report. `smoke_cell` runs it for one Python and one CUDA release. `ProjectTests` is how
to run a project's own tests.
"""

from cuwheel.smoke.cell import SmokeOptions
from cuwheel.smoke.command import STEPS, smoke, smoke_cell
from cuwheel.smoke.project_tests import ProjectTests, find_project_tests

Tests = ProjectTests  # the public name from earlier releases

__all__ = ["STEPS", "ProjectTests", "SmokeOptions", "Tests", "find_project_tests", "smoke", "smoke_cell"]
