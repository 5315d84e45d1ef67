"""Run an action's Python step in this process, with the variables that GitHub's runner would give it."""

import json
import os
from unittest import mock

from cuwheel.github import actions


def run_step(action, **inputs):
    """Run an action such as `check`, and return its exit code. An input's name has underscores here."""
    as_given = {name.replace("_", "-"): str(value) for name, value in inputs.items()}
    with mock.patch.dict(os.environ, CUWHEEL_ACTION_INPUTS=json.dumps(as_given)):
        for name in ("GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY", "GITHUB_ENV", "GITHUB_PATH"):
            os.environ.pop(name, None)  # these would be the files of the job that runs the tests
        return actions.run_action(action)
