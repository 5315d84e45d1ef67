#!/usr/bin/env python3
"""Fuzz one of the parsers in tests/support/fuzzing.py with Atheris: `python3 scripts/fuzz.py NAME FOLDER [SECONDS]`.

FOLDER keeps the corpus, and gets a file for each crash.
"""

import os
import sys

if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    import launcher

    sys.exit(
        launcher.run_tool(
            ["test", "fuzz"], "-m", "tests.support.fuzzer", sys.argv[1], os.path.abspath(sys.argv[2]), *sys.argv[3:]
        )
    )
