#!/usr/bin/env python3
"""Regenerate docs/settings.md and the inputs in each action.yml from the options, and docs/rules.md from the rules.

A rule is a kind of fault that cuwheel reports. This runs generated_files.py, in the environment that launcher.py makes.
"""

import sys

import launcher

if __name__ == "__main__":
    sys.exit(launcher.run_tool([], "-m", "generated_files"))
