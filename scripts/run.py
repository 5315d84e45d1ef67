#!/usr/bin/env python3
"""Run cuwheel from a checkout, in a cached environment that is locked by hash.

This file must parse on any Python 3, so that it can report a Python that is too old.
"""

import glob
import os
import sys


def find_newer_python() -> str:
    """Return a Python that is new enough, from PATH or from where a manylinux image has them, or an empty string."""
    patterns = [os.path.join(folder, "python3.[1-9][0-9]") for folder in os.get_exec_path()]
    patterns.append("/opt/python/cp3[1-9][0-9]-cp3[1-9][0-9]/bin/python")
    for pattern in patterns:
        paths = sorted(glob.glob(pattern))
        if paths:
            return paths[0]
    return ""


def explain_old_python() -> str:
    """Return the error for a Python that is too old, with what to do about it."""
    newer = find_newer_python()
    is_action = "GITHUB_ACTION_PATH" in os.environ
    if newer and is_action:
        fix = "give `python: %s` to the action, or that path as `interpreter` in the matrix file" % newer
    elif newer:
        fix = "run this with %s" % newer
    elif is_action:
        fix = "add actions/setup-python before this step or, in a container, choose an image that has a newer one"
    else:
        fix = "install a newer one"
    return "Python 3.10 or later is needed, and %s is %s; %s" % (sys.executable, sys.version.split()[0], fix)


if sys.version_info[:2] < (3, 10):
    sys.stderr.write("cuwheel: error: %s\n" % explain_old_python())
    sys.exit(3)  # cuwheel's exit code for a fault of the machine

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.abspath(__file__)))
    # launcher.py makes that environment from the lock files in scripts/locks, and starts cuwheel in it.
    import launcher

    sys.exit(launcher.run_cuwheel(sys.argv[1:]))
