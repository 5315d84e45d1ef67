"""The options of `cuwheel wrap`, which makes a wheel open CUDA's libraries at run time, in any of several majors.

A major is the first number of a CUDA version, such as 12.
"""

from dataclasses import dataclass, field

from cuwheel.analysis.options import CheckOptions
from cuwheel.results import Toolkit

# The values of --default-major that are not numbers.
NO_DEFAULT_MAJOR = "none"
MAJOR_OF_BUILD = "build"


@dataclass(frozen=True)
class WrapOptions:
    """Which binaries to wrap, for which CUDA majors, and what the wheel is to require afterwards."""

    majors: tuple[int, ...]  # such as (12, 13), which the wheel must run with; if empty, every major that is safe
    skip_older_majors: bool  # without `majors`, leave out majors older than the build's
    default_major: str  # the major whose packages stay required: a number such as `12`, or a constant above
    add_requirements: bool  # the default major may add hard requirements that the wheel's author did not have
    only: tuple[str, ...]  # patterns for the binaries to wrap; if empty, all
    toolkit: Toolkit | None  # what cuwheel has just built the wheel with
    stated_cuda: str  # what the user says that it was built with, if there is no toolkit
    no_older_than_build: bool  # require at least the libraries of the build, and not just any that have the imports
    drop_signature: bool  # a signed DLL may be edited, which removes its signature
    # A wheel may hold a build of one library for each CUDA version. If one build can serve another's users, this
    # replaces the other by a library that forwards to it.
    collapse: bool = False
    # The CUDA releases, such as (12, 6), whose file names each build gets too.
    aliases: tuple[tuple[int, int], ...] = ()
    # Its `arch` and `driver` are the GPUs and the oldest driver that the wheel must still serve after `collapse`.
    promises: CheckOptions = field(default_factory=CheckOptions)
