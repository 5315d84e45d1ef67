"""Record one attempt by Python code to load a library, in a model of the system's loader, and how much it matters.

A `File` is an installed binary, and a `Fault` is one reason why a load fails, such as a library that is not found. A
"bare name" is a library's file name without a folder, which the loader must search for.
"""

import enum
from dataclasses import dataclass

from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault
from cuwheel.loader.site import File


class LoadTier(enum.IntEnum):
    """When a binary is loaded. The lower the tier, the more a failure matters."""

    IMPORTED = 0  # by importing the package, which fails with it
    GUARDED = 1  # by importing the package, inside a `try` that hides a failure
    ON_DEMAND = 2  # only later, when a feature is used


@dataclass(frozen=True)
class Attempt:
    """One dlopen by Python code, and how it went."""

    target: File | None  # None for a bare name that was not found, or that the system provides
    faults: tuple[Fault, ...]  # the reasons why it failed; empty if it succeeded
    tier: LoadTier
    process: Process  # the modelled process, which later attempts may load more into
    calling_package: str  # the distribution whose code made the attempt
    at_first_call: bool = False  # the faults show only when a function of the target is called
    certain: bool = True  # False if the code makes the attempt under a condition that cannot be decided
    is_guessed: bool = False  # no Python code was seen to load the target, so nothing is known of what comes before


@dataclass(frozen=True)
class LoadFailure:
    """A fault, and whether it stops the wheel from working."""

    fault: Fault
    required: bool  # False if the load may be that of an optional feature
    attempt: Attempt
    is_doubtful: bool = False  # code that was not seen may have loaded what the attempt lacks
