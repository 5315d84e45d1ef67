"""`cuwheel ship` builds, fixes, checks and tests a wheel. `cuwheel repair` fixes and checks one built elsewhere."""

from cuwheel.ship.command import STEPS, ship, toolkit_and_build
from cuwheel.ship.preparation import project_folder
from cuwheel.ship.repair_command import repair
from cuwheel.ship.validation import validate_ship_settings

__all__ = ["STEPS", "project_folder", "repair", "ship", "toolkit_and_build", "validate_ship_settings"]
