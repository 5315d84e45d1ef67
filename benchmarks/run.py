#!/usr/bin/env python3
"""Run a benchmark: `python3 benchmarks/run.py NAME`."""

import sys
from pathlib import Path

BENCHMARKS = Path(__file__).resolve().parent
SCRIPT_BY_NAME = {
    "check": "torch_check.py",
    "first-check": "first_check.py",
    "patch": "torch_patch.py",
    "ship": "shipping.py",
    "compile": "compiling.py",
    "wrap": "wrapper.py",
    "slim": "slimming.py",
    "toolkit": "toolkits.py",
    "smoke": "torch_kernels.py",
    "action": "actions.py",
    "scale": "scaling.py",
    "cache": "caching.py",
    "census": "census.py",
    "index": "indexing.py",
}


def main(arguments):
    """Run the named benchmark with the locked packages `bench` and `test`, and pass it the other arguments."""
    if not arguments or arguments[0] not in SCRIPT_BY_NAME:
        sys.exit(f"{__doc__} The names are {', '.join(SCRIPT_BY_NAME)}.")
    sys.path.insert(0, str(BENCHMARKS.parent / "scripts"))
    import launcher

    script = BENCHMARKS / SCRIPT_BY_NAME[arguments[0]]
    # scripts/launcher.py installs those groups from their pinned requirements, and runs Python with them.
    return launcher.run_tool(["bench", "test"], str(script), *arguments[1:])


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
