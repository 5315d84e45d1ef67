"""What a command returns. The field names are those of the JSON output, so none may be renamed.

A `Result` holds the rest. The less obvious types are these:

- `Available`: a CUDA release that can be installed
- `Cell`: one build or test of a CI matrix, and `Swept`: what a scheduled check found in one
- `Node`: a library in the dependency tree, and `Mapped`: one that a real process had loaded
- `GridRow`: whether a wheel's kernels run on one GPU architecture, under each driver
- `Wrapping`: a small library that `cuwheel wrap` added, which opens the libraries of any of several CUDA majors
- `Redundant`: a build for one CUDA major that wrapping another has made needless
- `Collapsing`: which such builds gave way to a `Forwarder`, a library that only leads to another
- `Slimming`: what `cuwheel slim` did to make a wheel's GPU code smaller
- `Finding`: a fault or a risk in a wheel, `AutoFix`: an edit that fixes one, and `tally`: their count in words
- `Runner`: this machine's driver and GPUs, `Requires`: what a wheel needs of one, and `Setup`: what `cuwheel init`
  wrote
"""

from cuwheel.errors import CuwheelError
from cuwheel.results.findings import Finding, Severity
from cuwheel.results.fixes import AutoFix
from cuwheel.results.index_update import IndexUpdate
from cuwheel.results.machine import (
    Available,
    CacheContents,
    CacheUse,
    CompilerCacheUse,
    GpuFound,
    Runner,
    System,
    Toolkit,
)
from cuwheel.results.matrix import Cell, Matrix, Swept
from cuwheel.results.publication import Publication, PublishedWheel, UploadStatus
from cuwheel.results.result import Result, tally
from cuwheel.results.setup import FileStatus, Setup, SetupFile
from cuwheel.results.steps import Status, Step
from cuwheel.results.wheels import (
    BinarySize,
    BinarySummary,
    Collapsing,
    CombinedPart,
    Edit,
    Forwarder,
    GridRow,
    KernelsLoaded,
    Mapped,
    Node,
    Redundant,
    Requires,
    Slimming,
    Torch,
    TorchRange,
    WheelResult,
    WheelSize,
    Wrapping,
)

__all__ = [
    "AutoFix",
    "Available",
    "BinarySize",
    "BinarySummary",
    "CacheContents",
    "CacheUse",
    "Cell",
    "Collapsing",
    "CombinedPart",
    "CompilerCacheUse",
    "CuwheelError",
    "Edit",
    "FileStatus",
    "Finding",
    "Forwarder",
    "GpuFound",
    "GridRow",
    "IndexUpdate",
    "KernelsLoaded",
    "Mapped",
    "Matrix",
    "Node",
    "Publication",
    "PublishedWheel",
    "Redundant",
    "Requires",
    "Result",
    "Runner",
    "Setup",
    "SetupFile",
    "Severity",
    "Slimming",
    "Status",
    "Step",
    "Swept",
    "System",
    "Toolkit",
    "Torch",
    "TorchRange",
    "UploadStatus",
    "WheelResult",
    "WheelSize",
    "Wrapping",
    "tally",
]
