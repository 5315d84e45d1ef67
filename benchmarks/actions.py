"""Measure the time that each of cuwheel's GitHub actions adds to a job, with a warm cache and the smallest input.

The actions are in actions/. `plan` lists the jobs of a build matrix, and `report` sums up their results. `wrap` and
`patch` edit a wheel, `smoke` installs and imports it, and `sweep` checks it against its last result, kept in `state`.
"""

import json
import os
import sys
import tempfile
from pathlib import Path

from measure import measure_command, median_cost, print_table_head, print_table_row

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.kit import REPO_ROOT, compile_extension, write_demo_wheel

RUNS = 5


def smallest_inputs_by_action(wheel):
    """Return each action's inputs, in an order in which `report` finds what `plan` wrote."""
    return {
        # The components are the parts of the CUDA toolkit to install.
        "setup-cuda": {"cuda": "13.0", "components": "nvcc"},
        "plan": {"report-file": "reports/plan.json"},
        "report": {"reports": "reports"},
        "check": {"wheels": wheel},
        "wrap": {"wheels": wheel},
        "patch": {"wheels": wheel},
        "smoke": {"wheels": wheel},
        "sweep": {"wheels": wheel, "state": "state.json"},
    }


def measure_action(name, inputs):
    """Return the median cost of an action, started as GitHub starts it. A faulty wheel (exit code 1) is fine."""
    os.environ["CUWHEEL_ACTION_INPUTS"] = json.dumps(inputs)
    step = (sys._base_executable, "-I", REPO_ROOT / "scripts/action.py", name)
    measure_command(*step, allowed_exit_codes=(0, 1))  # to fill the cache
    return median_cost(measure_command(*step, allowed_exit_codes=(0, 1)) for _ in range(RUNS))


def main():
    """Print a row for each action."""
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["RUNNER_TEMP"] = folder
        wheel = write_demo_wheel(folder, compile_extension())
        print_table_head("action", "wall s")
        for name, inputs in smallest_inputs_by_action(wheel.name).items():
            print_table_row(name, f"{measure_action(name, inputs).wall:.2f}")


if __name__ == "__main__":
    main()
