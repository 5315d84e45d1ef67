"""Describe which wheels of torch exist: for each version, its CUDA releases on each system and Python.

A matrix file lists the systems, CUDA releases and Pythons that a project is built for.
"""

from dataclasses import dataclass, field
from typing import NamedTuple


class TorchWheel(NamedTuple):
    """One wheel of torch, in the words of a matrix file."""

    version: str  # such as 2.9.1
    cuda: str  # such as 12.6, or `cpu`
    os: str  # such as linux-aarch64
    python: str  # such as 3.13t


@dataclass
class TorchGrid:
    """All the wheels of torch that a build could take."""

    wheels: set[TorchWheel] = field(default_factory=set)
    # The CUDA release of the build that PyPI has for Linux x86-64, by minor version: {"2.9": "12.8"}.
    pypi_cudas: dict[str, str] = field(default_factory=dict)
    constraints: list[str] = field(default_factory=list)  # the user's constraints that have ruled out some versions
    # The minor versions whose builds on PyTorch's index are not known, as it cannot be asked and the table lacks them.
    partly_known: set[str] = field(default_factory=set)
    warnings: list[str] = field(default_factory=list)  # about the indexes that could not be asked
