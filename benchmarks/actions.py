"""What an action adds to a job when its environment is in the cache: each on the least work that it can be given."""

import json
import os
import sys
import tempfile
from pathlib import Path

from measure import cost, median

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from tests.support.kit import (  # noqa: E402
    extension,
    package,
)

with tempfile.TemporaryDirectory() as folder:
    os.chdir(folder)
    os.environ["RUNNER_TEMP"] = folder
    wheel = package(folder, extension()).name
    work = {
        "setup-cuda": {"cuda": "13.0", "components": "nvcc"},
        "plan": {"report-file": "reports/plan.json"},
        "report": {"reports": "reports"},
        **{name: {"wheels": wheel} for name in ("check", "wrap", "patch", "smoke")},
        "sweep": {"wheels": wheel, "state": "state.json"},
    }
    print("| action | wall s |\n|---|---|")
    for name, inputs in work.items():
        os.environ["CUWHEEL_ACTION_INPUTS"] = json.dumps(inputs)
        step = (sys._base_executable, "-I", ROOT / "scripts/action.py", name)
        print(f"| {name} | {median([cost(*step, allowed=(0, 1)) for _ in range(6)][1:]).wall:.2f} |")
