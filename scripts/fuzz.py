#!/usr/bin/env python3
"""Fuzz one of the parsers in tests/support/fuzzing.py with Atheris: `python3 scripts/fuzz.py NAME FOLDER [SECONDS]`.

tests/support/fuzzer.py runs it. FOLDER keeps the corpus, and gets a file for each crash.
"""

import os
import sys

_DEPENDENCY_GROUPS = ["test", "fuzz"]


def main(arguments: list[str]) -> int:
    """Run the fuzzer in the development environment, and return its exit code."""
    if len(arguments) < 2:
        sys.exit(__doc__)
    import launcher  # the file beside this one

    target_name, folder, *seconds = arguments
    absolute_folder = os.path.abspath(folder)  # the fuzzer runs in the checkout's root
    return launcher.run_tool(_DEPENDENCY_GROUPS, "-m", "tests.support.fuzzer", target_name, absolute_folder, *seconds)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
