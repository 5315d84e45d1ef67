"""`python -m cuwheel.github ACTION`. scripts/action.py starts this, through the launcher.

The launcher is the script that installs cuwheel's dependencies into a virtual environment, and runs cuwheel there.
"""

import sys

from cuwheel.cli.program import run_as_program
from cuwheel.github.actions import run_action

if __name__ == "__main__":
    sys.exit(run_as_program(lambda: run_action(sys.argv[1])))
