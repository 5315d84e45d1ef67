"""The record of one load that Python code attempts, and of how much its failure matters."""

import enum
from dataclasses import dataclass

from cuwheel.loader.process_model import Process
from cuwheel.loader.records import Fault
from cuwheel.loader.site import File


class Tier(enum.IntEnum):
    """When a binary is loaded. The lower the tier, the more a failure matters."""

    IMPORTED = 0  # by importing the package, which fails with it
    GUARDED = 1  # by importing the package, inside a `try` that hides a failure
    ON_DEMAND = 2  # only later, when a feature is used


@dataclass(frozen=True)
class Attempt:
    """One dlopen by Python code, and how it went."""

    target: File | None  # None for a bare name that was not found, or that the system provides
    faults: tuple[Fault, ...]
    tier: Tier
    process: Process  # holds what was loaded by then, and perhaps later
    calling_package: str  # the distribution whose code made it
    at_first_call: bool = False  # the faults show only when a function of the target is called


@dataclass(frozen=True)
class LoadFailure:
    """A fault, and whether it stops the wheel from working."""

    fault: Fault
    required: bool  # False if the load may be that of an optional feature
    attempt: Attempt
