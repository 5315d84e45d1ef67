"""`cuwheel ship` builds, fixes, checks and tests a wheel. `cuwheel repair` fixes and checks one built elsewhere.

`STEPS` names the steps in ship's report. `project_folder` gives the folder of a project, and unpacks an sdist for that.
`toolkit_and_build` runs only the first two steps: it installs CUDA, and builds.
"""

from cuwheel.ship.command import STEPS, ship, toolkit_and_build
from cuwheel.ship.preparation import project_folder
from cuwheel.ship.repair_command import repair
from cuwheel.ship.validation import validate_ship_settings

__all__ = ["STEPS", "project_folder", "repair", "ship", "toolkit_and_build", "validate_ship_settings"]
