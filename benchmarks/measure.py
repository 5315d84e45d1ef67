"""Time whole commands, and fetch the wheel that both benchmarks use."""

import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

CUWHEEL = (sys.executable, "-m", "cuwheel")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile its program anew


@dataclass(frozen=True)
class Cost:
    wall: float
    cpu: float
    megabytes: int  # the peak resident size of the largest process

    def __add__(self, other):
        return Cost(self.wall + other.wall, self.cpu + other.cpu, max(self.megabytes, other.megabytes))


def cost(*command, allowed=(0,)):
    os.sync()  # so that no command pays for the writes of the one before
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in allowed:
        sys.exit(f"{command} exited with {child.returncode}")
    return Cost(time.monotonic() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024 // 10**6)


def median(costs):
    """The run of median wall time, with the highest memory of all."""
    runs = sorted(costs, key=lambda one: one.wall)
    return runs[len(runs) // 2] + Cost(0, 0, max(run.megabytes for run in runs))


def in_turns(rounds, *runs):
    """The median of each. A shared machine's speed drifts, and this way all see the same drift."""
    return [median(costs) for costs in zip(*([run() for run in runs] for _ in range(rounds)), strict=True)]


def torch_wheel():
    """torch 2.5.1, with the facts of its dependencies left in the cache."""
    command = [*CUWHEEL, "check", "torch==2.5.1", "--python-version", "3.11", "--fail-on", "never", "--format", "json"]
    return Path(json.loads(subprocess.check_output(command))["wheels"][0]["path"])


def unseen(wheel, *command):
    """A local wheel's facts are kept under its identity on disk, so once it is touched cuwheel has never seen it."""
    wheel.touch()
    return cost(*command, wheel)


def show(rows):
    """The first row is the baseline."""
    baseline = next(iter(rows.values()))
    print("| command | wall s | CPU s | peak MB | speed |\n|---|---|---|---|---|")
    for name, one in rows.items():
        print(f"| {name} | {one.wall:.1f} | {one.cpu:.1f} | {one.megabytes} | {baseline.wall / one.wall:.1f}x |")
