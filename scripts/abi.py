#!/usr/bin/env python3
"""Write cuwheel/catalog/data/abi/ anew from the headers in NVIDIA's packages. Needs g++ for the C++ headers.

For the first and the latest release of each CUDA major on the package index, it records every C function's prototype,
and the structs and enums that they lead to. Only the headers are fetched, and none is kept.
"""

import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent

if __name__ == "__main__":
    sys.path.insert(0, str(HERE))
    import launcher

    sys.exit(launcher.run_tool(["abi"], "-m", "abi_catalog", *sys.argv[1:]))
