#!/usr/bin/env python3
"""Add to the facts that come with cuwheel, in cuwheel/catalog/data/wheels/, by reading published wheels.

A wheel's "facts" are its files, its requirements, and what its binaries link and export. With them, `cuwheel check`
need not download NVIDIA's libraries or torch. This file only starts the package facts_catalog, in an environment that
has its dependencies. `--help` lists the arguments.
"""

import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent

if __name__ == "__main__":
    sys.path.insert(0, str(SCRIPTS))
    import launcher

    # scripts/launcher.py makes the environment, with the dependency group `core`, and runs Python in it.
    sys.exit(launcher.run_tool(["core"], "-m", "facts_catalog", *sys.argv[1:]))
