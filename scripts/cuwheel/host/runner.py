"""Whether this machine has a GPU, has none, or should have one and is sick."""

import glob
import os
from dataclasses import replace
from typing import Any

from cuwheel.catalog import releases
from cuwheel.errors import InputError
from cuwheel.host.asking import Asker
from cuwheel.results import GpuFound, Runner
from cuwheel.storage.cache import Cache
from cuwheel.util import serialize

_LIMIT = 120  # seconds; starting a driver that is not persistent can take ten for each GPU
_LEAST_FREE = 512  # MiB; with less, a context or a library's handle may not fit, and the wheel would be blamed
_NO_DEVICE, _NVML_MISMATCH = 100, 18
_MISMATCH = "the driver's library and its kernel module are of different versions; reboot, or reinstall the driver"
_SICKNESSES = {
    34: "{library} is a stub for linking, not the driver; take its folder off LD_LIBRARY_PATH",
    46: "the GPUs are busy, or set to a mode that lets no other process use them",
    101: "CUDA_VISIBLE_DEVICES names one GPU twice",
    802: "the system is not ready; on a machine with NVSwitch, start the fabric manager",
    803: _MISMATCH,
    804: f"{_MISMATCH}. If {{library}} is a forward-compatibility driver, this GPU does not support it",
}


def inspect(cache: Cache) -> Runner:
    reply = Asker(cache).ask("driver", _LIMIT)
    facts, visible = reply.facts, os.environ.get("CUDA_VISIBLE_DEVICES")
    gpus = tuple(serialize.load(GpuFound, gpu) for gpu in facts.get("gpus", ()))
    sick, problem = (False, None) if gpus else _diagnose(facts, visible)
    if "done" not in facts:
        sick, problem = True, f"asking the driver, Python {reply.outcome.ending}"
    cuda = f"{facts['cuda'] // 1000}.{facts['cuda'] % 1000 // 10}" if facts.get("cuda") else None
    runner = Runner(facts.get("driver"), cuda, gpus, visible, problem, sick)
    if full := next((gpu for gpu in distinct(runner) if gpu.total_mib and (gpu.free_mib or 0) < _LEAST_FREE), None):
        return replace(runner, sick=True, problem=f"other processes have left too little memory on the {full}")
    return runner


def _diagnose(facts: dict[str, Any], visible: str | None) -> tuple[bool, str]:
    status = facts.get("status", _NO_DEVICE)
    if "no_library" in facts:
        if facts.get("nvml_gpus") or glob.glob("/dev/nvidia[0-9]*"):
            return True, f"it has a GPU, and the driver's library cannot be loaded: {facts['no_library']}"
        return False, "no NVIDIA driver is installed"
    if status in _SICKNESSES:
        return True, f"{_SICKNESSES[status].format(library=facts['library'])} (error {status})"
    if facts.get("nvml_status") == _NVML_MISMATCH:
        return True, _MISMATCH
    if status != _NO_DEVICE:
        return True, f"the NVIDIA driver does not start (error {status})"
    if visible is not None:
        return False, f"with CUDA_VISIBLE_DEVICES={visible!r}, the NVIDIA driver offers no GPU (error {status})"
    if facts.get("nvml_gpus"):
        return True, f"NVML sees a GPU, and the NVIDIA driver offers none (error {status})"
    return False, f"the NVIDIA driver offers no GPU (error {status})"


def driver_branch(runner: Runner) -> str:
    """As --driver takes it. The library's CUDA counts, as a compatibility package may be newer than the kernel."""
    for text in filter(None, (runner.cuda, runner.driver)):
        try:
            return str(releases.parse_driver(text))
        except InputError:
            continue
    return ""


def distinct(runner: Runner) -> list[GpuFound]:
    """One of each model: the one with the most free memory."""
    by_model = {
        (gpu.name, gpu.arch): gpu for gpu in sorted(runner.gpus, key=lambda gpu: (gpu.free_mib or 0, -gpu.index))
    }
    return sorted(by_model.values(), key=lambda gpu: gpu.index)
