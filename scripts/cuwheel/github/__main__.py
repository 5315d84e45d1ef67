"""`python -m cuwheel.github ACTION`. scripts/action.py starts this, through the launcher."""

import sys

from cuwheel.cli.program import run_as_program
from cuwheel.github.actions import run_action

if __name__ == "__main__":
    sys.exit(run_as_program(lambda: run_action(sys.argv[1])))
