"""Find out whether this machine, the runner, has a GPU to use.

A runner without one is either healthy, as it is meant to have none, or "sick": it should have one, and its driver or
its GPU is at fault. A wheel must not be blamed for what fails on a sick runner.

The driver is queried by a "probe", a script in a child process. NVML is the driver's management library.
"""

import glob
import os
from dataclasses import replace
from typing import Any, NamedTuple

from cuwheel.catalog import releases
from cuwheel.errors import InputError
from cuwheel.host.probing import ProbeRunner
from cuwheel.results import GpuFound, Runner
from cuwheel.storage.cache import Cache
from cuwheel.util import serialize

_PROBE_TIMEOUT = 120  # seconds; without persistence mode, starting the driver can take 10 s for each GPU
_MIN_FREE_MIB = 512  # with less, a context or a library's handle may not fit, and the wheel would be blamed

CUDA_ERROR_STUB_LIBRARY = 34
CUDA_ERROR_DEVICE_UNAVAILABLE = 46
CUDA_ERROR_NO_DEVICE = 100
CUDA_ERROR_INVALID_DEVICE = 101
CUDA_ERROR_SYSTEM_NOT_READY = 802
CUDA_ERROR_SYSTEM_DRIVER_MISMATCH = 803
CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE = 804
NVML_ERROR_LIB_RM_VERSION_MISMATCH = 18

_MISMATCH = "the driver's library and its kernel module are of different versions; reboot, or reinstall the driver"
# What each error of the driver means. {library} stands for the path of the driver's library.
_DRIVER_PROBLEMS = {
    CUDA_ERROR_STUB_LIBRARY: "{library} is a stub for linking, not the driver; take its folder off LD_LIBRARY_PATH",
    CUDA_ERROR_DEVICE_UNAVAILABLE: "the GPUs are busy, or set to a mode that lets no other process use them",
    CUDA_ERROR_INVALID_DEVICE: "CUDA_VISIBLE_DEVICES names one GPU twice",
    CUDA_ERROR_SYSTEM_NOT_READY: "the system is not ready; on a machine with NVSwitch, start the fabric manager",
    CUDA_ERROR_SYSTEM_DRIVER_MISMATCH: _MISMATCH,
    CUDA_ERROR_COMPAT_NOT_SUPPORTED_ON_DEVICE: (
        _MISMATCH + ". If {library} is a forward-compatibility driver, this GPU does not support it"
    ),
}


class _Diagnosis(NamedTuple):
    """Why there is no GPU to use, and whether that makes the runner sick."""

    problem: str | None
    sick: bool


def inspect_runner(cache: Cache) -> Runner:
    """Ask the driver about the GPUs, in a child process, and describe this machine."""
    report = ProbeRunner(cache).run("driver", _PROBE_TIMEOUT)
    # The probe reports these keys: `driver` (its version), `cuda` (the newest CUDA that it runs), `library` (its path)
    # and `gpus`. After a failure there is `no_library` (the load error) or `status` (the driver's error code) instead.
    # `nvml_gpus` is the number of GPUs that NVML sees, and `nvml_status` is NVML's error code.
    reported = report.values
    visible_devices = os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = tuple(serialize.load(GpuFound, gpu) for gpu in reported.get("gpus", ()))

    if "done" not in reported:  # the probe crashed or timed out
        diagnosis = _Diagnosis(f"asking the driver, Python {report.process.ending}", sick=True)
    elif gpus:
        diagnosis = _Diagnosis(None, sick=False)
    else:
        diagnosis = _diagnose_missing_gpu(reported, visible_devices)

    runner = Runner(
        driver=reported.get("driver"),
        cuda=_dotted_cuda_version(reported.get("cuda")),
        gpus=gpus,
        visible_devices=visible_devices,
        problem=diagnosis.problem,
        sick=diagnosis.sick,
    )
    for gpu in distinct_gpus(runner):
        if gpu.total_mib and (gpu.free_mib or 0) < _MIN_FREE_MIB:
            return replace(runner, sick=True, problem=f"other processes have left too little memory on the {gpu}")
    return runner


def _dotted_cuda_version(number: int | None) -> str | None:
    """Return `12.8` for the 12080 that cuDriverGetVersion gives."""
    if not number:
        return None
    major, rest = divmod(number, 1000)
    return f"{major}.{rest // 10}"


def _diagnose_missing_gpu(reported: dict[str, Any], visible_devices: str | None) -> _Diagnosis:
    """Explain, from what the driver probe reported, why it found no GPU."""
    if "no_library" in reported:
        if reported.get("nvml_gpus") or glob.glob("/dev/nvidia[0-9]*"):
            problem = f"it has a GPU, and the driver's library cannot be loaded: {reported['no_library']}"
            return _Diagnosis(problem, sick=True)
        return _Diagnosis("no NVIDIA driver is installed", sick=False)

    status = reported.get("status", CUDA_ERROR_NO_DEVICE)
    if status in _DRIVER_PROBLEMS:
        problem = _DRIVER_PROBLEMS[status].format(library=reported["library"])
        return _Diagnosis(f"{problem} (error {status})", sick=True)
    if reported.get("nvml_status") == NVML_ERROR_LIB_RM_VERSION_MISMATCH:
        return _Diagnosis(_MISMATCH, sick=True)
    if status != CUDA_ERROR_NO_DEVICE:
        return _Diagnosis(f"the NVIDIA driver does not start (error {status})", sick=True)
    if visible_devices is not None:
        problem = f"with CUDA_VISIBLE_DEVICES={visible_devices!r}, the NVIDIA driver offers no GPU (error {status})"
        return _Diagnosis(problem, sick=False)
    if reported.get("nvml_gpus"):
        return _Diagnosis(f"NVML sees a GPU, and the NVIDIA driver offers none (error {status})", sick=True)
    return _Diagnosis(f"the NVIDIA driver offers no GPU (error {status})", sick=False)


def driver_branch(runner: Runner) -> str:
    """Return the runner's driver branch as --driver takes it, such as `580`, or an empty string if it is not known.

    The CUDA version of the driver's library is preferred, as that library may be newer than the kernel module.
    """
    for version in (runner.cuda, runner.driver):
        if not version:
            continue
        try:
            return str(releases.parse_driver(version))
        except InputError:
            continue
    return ""


def distinct_gpus(runner: Runner) -> list[GpuFound]:
    """Return one GPU of each model, sorted by index. Within a model, the GPU with the most free memory is chosen."""
    best_last = sorted(runner.gpus, key=lambda gpu: (gpu.free_mib or 0, -gpu.index))
    best_by_model = {(gpu.name, gpu.arch): gpu for gpu in best_last}
    return sorted(best_by_model.values(), key=lambda gpu: gpu.index)


def first_gpu(runner: Runner) -> GpuFound | None:
    """Return the GPU for work that needs only one, or None if the runner has none."""
    return next(iter(distinct_gpus(runner)), None)
