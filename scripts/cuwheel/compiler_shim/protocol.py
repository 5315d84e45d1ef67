"""What cuwheel tells the compiler shim about one build, and what the shim reports back.

The shim is the program that a build calls in the place of each compiler, so that compiles can be cached.
"""

import enum
from typing import NamedTuple

# This variable names a script that runs the shim as `SCRIPT COMPILER ARGUMENTS...`. Without it, compilers run plainly.
SHIM_VARIABLE = "CUWHEEL_COMPILER_SHIM"
# While a compiler runs, this file descriptor is open on a folder of links to the build's folders. A shell can name no
# higher one.
LINKS_DESCRIPTOR = 9
# The shim runs nvcc from this folder of CUDA_HOME. It is like `bin`, but its ptxas is run without that descriptor.
NVCC_FOLDER = "bin-of-shim"


class CompileOutcome(enum.Enum):
    """How one call of a compiler was served. The shim adds each to the tally file, on a line of its own."""

    HIT = "hit"  # from the cache
    MISS = "miss"  # compiled, and stored in the cache
    UNCACHEABLE = "uncacheable"  # compiled, in a way that the cache cannot repeat


class ShimSetup(NamedTuple):
    """The contents of the JSON file that each run of the shim reads."""

    project: str  # the project's folder
    scratch: str  # the build's temporary folder
    cuda_home: str  # empty for a build without CUDA
    toolkit_id: str  # changes with any package of the toolkit
    nvcc_takes_seed: bool  # it has --frandom-seed
    tally_file: str
    ccache: str  # the program; empty if nothing is to be cached
    cache_folder: str  # where ccache keeps the objects
