#!/usr/bin/env python3
"""Regenerate docs/settings.md and the inputs in each action.yml from the options, and docs/rules.md from the rules."""

import sys

import launcher

if __name__ == "__main__":
    sys.exit(launcher.run_tool([], "-m", "generated_files"))
