"""`cuwheel plan`: turn a matrix file, .github/cuwheel.yml, into the build jobs and test jobs of a GitHub workflow.

`PlanOptions` is what one run of a workflow asks of that file, and `RunsOn` the kind of machine that a job runs on.
"""

from cuwheel.plan.command import plan
from cuwheel.plan.matrix_spec import RunsOn
from cuwheel.plan.options import PlanOptions

Occasion = PlanOptions  # the public name from earlier releases

__all__ = ["Occasion", "PlanOptions", "RunsOn", "plan"]
