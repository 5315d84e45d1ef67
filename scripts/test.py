#!/usr/bin/env python3
"""Run the tests in a cached environment that is locked by hash. With --lint, run the linters instead."""

import os
import sys

if sys.version_info[:2] < (3, 10):
    sys.stderr.write("cuwheel: error: Python 3.10 or later is needed, and this is %s\n" % sys.version.split()[0])
    sys.exit(3)

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import launcher

    sys.exit(launcher.run_tests(sys.argv[1:]))
