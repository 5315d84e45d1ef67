"""`cuwheel smoke`: install a wheel, import it and, with a GPU, load its kernels and try its libraries."""

from cuwheel.smoke.cell import SmokeOptions, smoke_cell
from cuwheel.smoke.command import STEPS, smoke
from cuwheel.smoke.project_tests import tests_of
from cuwheel.smoke.run import Tests

__all__ = ["STEPS", "SmokeOptions", "Tests", "smoke", "smoke_cell", "tests_of"]
