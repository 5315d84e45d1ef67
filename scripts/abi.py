#!/usr/bin/env python3
"""Write the ABI catalog, cuwheel/catalog/data/abi/, anew from the headers in NVIDIA's packages.

`cuwheel wrap` reads that catalog to tell whether a binary built for one CUDA major can call another's libraries. For
the first and the latest release of each major on the package index, it records every C function's prototype, and the
structs and enums that those lead to. Only the headers are fetched, and none is kept. The C++ headers need g++.

This file only starts the package abi_catalog, in an environment that has its dependencies. An argument names another
folder to write to.
"""

import sys
from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent

if __name__ == "__main__":
    sys.path.insert(0, str(SCRIPTS))
    import launcher

    # scripts/launcher.py makes the environment, with the dependency group `abi`, and runs Python in it.
    sys.exit(launcher.run_tool(["abi"], "-m", "abi_catalog", *sys.argv[1:]))
