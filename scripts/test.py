#!/usr/bin/env python3
"""Run the tests in a cached environment that is locked by hash. The arguments go to pytest.

With --lint, run the linters instead. With --prepare FOLDER, build what the GPU tests need.
This file must parse on any Python 3, so that it can report a Python that is too old.
"""

import os
import signal
import sys

if sys.version_info[:2] < (3, 10):
    sys.stderr.write("cuwheel: error: Python 3.10 or later is needed, and this is %s\n" % sys.version.split()[0])
    sys.exit(3)  # cuwheel's exit code for a fault of the machine

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    import launcher

    # A shell's background job ignores Ctrl-C, and would pass that on to the processes that the tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    sys.exit(launcher.run_tests(sys.argv[1:]))
