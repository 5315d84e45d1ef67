"""The rule `lost-support`: a wheel runs on fewer GPUs, drivers or CUDA releases than an earlier one did.

It compares the results for two wheels, so `cuwheel check --against` calls it once both are checked.

A result's `requires` says what the wheel's binaries really need. Its `grid` has a row for each GPU architecture, which
says whether the wheel runs there with each driver.
"""

from cuwheel.analysis.coverage import GpuSupport
from cuwheel.analysis.rule import Rule
from cuwheel.catalog.versions import version_tuple
from cuwheel.results import Finding, GridRow, Requires, Severity, WheelResult


def list_losses(old: WheelResult, new: WheelResult) -> list[str]:
    """Return a phrase for each thing that worked with the old wheel and does not with the new."""
    before = old.requires or Requires()
    after = new.requires or Requires()
    losses = []
    # `gpus` holds the architectures, such as sm_80, on which the wheel's kernels run with at least one driver.
    if dropped_gpus := [arch for arch in before.gpus if arch not in after.gpus]:
        losses.append(f"GPUs {', '.join(dropped_gpus)} have no usable code any more")
    # `driver` is the oldest driver branch that works, such as 535, and `cuda` is the oldest CUDA release, such as 12.4.
    if before.driver and after.driver and after.driver > before.driver:
        losses.append(f"the oldest driver rises from {before.driver} to {after.driver}")
    if before.cuda and after.cuda:
        if version_tuple(after.cuda) > version_tuple(before.cuda):
            losses.append(f"the oldest CUDA rises from {before.cuda} to {after.cuda}")
        elif version_tuple(after.cuda)[0] < version_tuple(before.cuda)[0]:
            # Each major version has its own libraries, so a wheel for CUDA 12 does not serve a user who has CUDA 13.
            losses.append(f"CUDA {before.cuda} is replaced by {after.cuda}")

    new_rows = {row.arch: row for row in new.grid or ()}
    for old_row in old.grid or ():
        if old_row.arch not in after.gpus:  # it was reported above, or it never worked
            continue
        if drivers := _find_dropped_drivers(old_row, new_rows[old_row.arch], oldest_driver=after.driver or 0):
            losses.append(f"{old_row.arch} stops working with drivers {drivers[0]} to {drivers[-1]}")
    return losses


def report_losses(losses: list[str], old_filename: str) -> Finding:
    """Return a single finding that lists all that was lost since the wheel `old_filename`."""
    message = f"Compared with {old_filename}, {'; '.join(losses)}."
    return RULE.make_finding(Severity.WARNING, message, fix="restore it, or say so in the release notes")


def _find_dropped_drivers(old_row: GridRow, new_row: GridRow, oldest_driver: int) -> list[str]:
    """Return the drivers with which one GPU no longer works.

    Drivers before `oldest_driver` are left out, because the rise of the oldest driver is reported separately.
    """
    dropped = []
    for driver, old_support in old_row.drivers.items():
        worked = old_support in (GpuSupport.NATIVE, GpuSupport.JIT)  # as machine code, or compiled by the driver
        if worked and int(driver) >= oldest_driver and new_row.drivers.get(driver) == GpuSupport.FAILS:
            dropped.append(driver)
    return dropped


RULE = Rule(
    name="lost-support",
    summary="The wheel runs on less than the release that it is compared with.",
    explanation="""
        `check --against` reports this when a GPU, a driver or a CUDA version worked with the old wheel and does not
        work with the new one.
    """,
    severity="A warning.",
    fix="Restore the support, or say in the release notes that it has ended.",
)
