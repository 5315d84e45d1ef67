#!/usr/bin/env python3
"""Regenerate the tables in docs/settings.md and the inputs in each action.yml from cuwheel's tables of options."""

import sys

import launcher

if __name__ == "__main__":
    sys.exit(launcher.run_tool([], "-m", "generated_files"))
