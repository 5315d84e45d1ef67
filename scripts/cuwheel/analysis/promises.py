"""Vet --arch and --driver, the "promises", for the commands that remove whatever code those do not need.

`check` only reads a wheel, and takes any number. For `slim` and `wrap --collapse`, a slip such as 68 for 86 would cost
users their kernels. A GPU or a driver that may be newer than the catalog is allowed, with a warning.

The catalog is cuwheel's tables of GPUs and drivers. `WheelFacts` is what was read from a wheel. "Variants" are builds
of one library for several CUDA versions, of which only one must serve a GPU.

A wheel's `listing` has its name, version, requirements and file names.
"""

from cuwheel.analysis import coverage
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import DRIVER_NEWER_THAN_ALL, GpuSupport
from cuwheel.analysis.options import CheckOptions
from cuwheel.catalog import gpus, releases
from cuwheel.errors import InputError
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.target import Target

# A generation is an architecture's number (`sm`) without its last digit. New GPUs still get numbers below the highest,
# as sm_107 came after sm_121.
_OLDEST_GENERATION_WITH_NEW_GPUS = 10
_TYPO_FACTOR = 2  # a number beyond this many times the catalog's highest has a digit too many


def validate_promises(promises: CheckOptions) -> None:
    """Raise if an option is invalid, or names a GPU or a driver that neither exists nor can be a newer one."""
    promises.validate()
    known = gpus.known_gpus()
    for arch in promises.arch:
        if arch.lower() == gpus.ALL_MAJOR:
            continue
        sm = gpus.parse(arch).sm
        may_be_new = sm // 10 >= _OLDEST_GENERATION_WITH_NEW_GPUS and sm <= _TYPO_FACTOR * max(known)
        if sm not in known and not may_be_new:
            choices = ", ".join(str(gpu.sm) for gpu in gpus.common_gpus())
            raise InputError(
                f"--arch {arch}: there is no such GPU, and others would lose their code; the known ones are {choices}"
            )
    newest_driver = releases.driver_branches()[-1]
    if promises.driver and releases.parse_driver(promises.driver) > _TYPO_FACTOR * newest_driver:
        raise InputError(f"--driver {promises.driver}: there is no such driver; the newest known is {newest_driver}")


def list_promise_warnings(wheel: WheelFacts, promises: CheckOptions) -> list[str]:
    """Return a warning for each promise that the catalog lacks, and for the GPUs that a wheel does not serve."""
    context = WheelContext(wheel, promises, Target.for_wheel(wheel.listing, promises.platform, promises.python_version))
    libraries = coverage.group_files_with_kernels(context.binaries_and_needed_kernel_files)
    warnings = []
    for gpu in context.requested_gpus:
        if gpu.sm not in gpus.known_gpus():
            warnings.append(f"--arch names {gpu.arch}, which cuwheel does not know, and takes for a new GPU")
    if (context.promised_driver or 0) > releases.driver_branches()[-1]:
        warnings.append(f"--driver {promises.driver} is newer than every driver that cuwheel knows")
    unserved = [
        gpu
        for gpu in context.requested_gpus
        if any(coverage.judge_variants(builds, gpu, DRIVER_NEWER_THAN_ALL) == GpuSupport.FAILS for builds in libraries)
    ]
    if unserved:
        warnings.append(
            f"{wheel.listing.filename} has kernels that cannot run on {coverage.name_gpus(unserved)},"
            " which --arch names; only a new build can add a GPU"
        )
    return warnings
