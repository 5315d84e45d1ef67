"""`cuwheel plan`: turn a matrix file, .github/cuwheel.yml, into the build jobs and test jobs of a GitHub workflow."""

from cuwheel.plan.command import plan
from cuwheel.plan.matrix_spec import RunsOn
from cuwheel.plan.options import PlanOptions

Occasion = PlanOptions  # the public name from earlier releases

__all__ = ["Occasion", "PlanOptions", "RunsOn", "plan"]
