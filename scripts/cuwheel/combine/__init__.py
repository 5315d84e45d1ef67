"""`cuwheel combine`: join the builds of one release, such as those for the CPU, CUDA and ROCm, into one wheel."""

from cuwheel.combine.command import combine

__all__ = ["combine"]
