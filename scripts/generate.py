#!/usr/bin/env python3
"""Write what is made from the tables of options: the reference's tables, and the settings among the actions' inputs."""

import sys

import launcher

if __name__ == "__main__":
    sys.exit(launcher.run_tool([], "-m", "generated_files"))
