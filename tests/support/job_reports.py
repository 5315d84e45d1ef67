"""Write the JSON reports that the jobs of a matrix would leave, without running those jobs."""

import json
from pathlib import Path

from cuwheel.storage.files import sha256_of


def write_report(path, *wheels, failure="", gpu=""):
    """Write the report of a job that installed and imported some wheels, and then perhaps failed.

    The step `smoke` is the import, and `gpu-test` the project's tests. `gpu` is an architecture such as sm_90. The
    report's `runner` describes the machine, which is `sick` if its driver or its GPU does not work.
    """
    steps = [{"name": "smoke", "status": "passed"}]
    if failure:
        steps.append({"name": "gpu-test", "status": "failed", "reason": failure})
    report = {
        "schema": 1,
        "ok": not failure,
        "steps": steps,
        "wheels": [{"path": str(wheel), "sha256": sha256_of(wheel)} for wheel in wheels],
    }
    if gpu:
        card = {"index": 0, "name": "Fake", "arch": gpu}
        driver = {"driver": "580", "cuda": "13.0", "visible_devices": None, "problem": None, "sick": False}
        report["runner"] = {**driver, "gpus": [card]}
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(json.dumps(report))
