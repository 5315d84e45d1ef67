#!/usr/bin/env python3
"""Run a benchmark in the locked environment: `python3 benchmarks/run.py check` or `patch`."""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    if sys.argv[1:] not in (["check"], ["patch"]):
        sys.exit(__doc__)
    sys.path.insert(0, str(HERE.parent / "scripts"))
    import launcher

    sys.exit(launcher.run_tool(["bench", "test"], str(HERE / f"torch_{sys.argv[1]}.py")))
