"""Measure the time and memory of whole commands, for the other benchmarks."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

from uv import find_uv_bin

CUWHEEL = (sys.executable, "-m", "cuwheel")
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or every run would compile its program anew


@dataclass(frozen=True)
class Cost:
    """What a command took. Adding two gives the cost of running one after the other."""

    wall: float  # seconds
    cpu: float  # seconds, in user and system mode, with its children
    megabytes: int  # the peak resident size of the largest process

    def __add__(self, other):
        return Cost(self.wall + other.wall, self.cpu + other.cpu, max(self.megabytes, other.megabytes))


def measure_command(*command, allowed_exit_codes=(0,)):
    """Run a command with its output discarded, and return its cost. End the benchmark if it fails."""
    os.sync()  # so that no command pays for the writes of the one before
    start = time.monotonic()
    child = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode not in allowed_exit_codes:
        sys.exit(f"{command} exited with {child.returncode}")
    return Cost(
        wall=time.monotonic() - start,
        cpu=usage.ru_utime + usage.ru_stime,
        megabytes=usage.ru_maxrss * 1024 // 10**6,
    )


def measure_on_unseen_wheel(wheel, *command):
    """Return the cost of a command on a wheel that cuwheel has not read before.

    cuwheel caches what it reads from a local wheel under the file's identity on disk, so touching the file defeats
    the cache.
    """
    wheel.touch()
    return measure_command(*command, wheel)


def install_and_import(install_arguments, module, parent=None):
    """Return the cost of making an environment in a temporary folder in `parent`, `uv pip install`, and an import."""
    uv = (find_uv_bin(), "--system-certs")
    with tempfile.TemporaryDirectory(dir=parent) as environment:
        python = Path(environment, "bin/python")
        total = measure_command(*uv, "venv", "--python", sys._base_executable, environment)
        total += measure_command(*uv, "pip", "install", "--python", python, *install_arguments)
        return total + measure_command(python, "-I", "-c", f"import {module}")


def median_cost(costs):
    """Return the run of median wall time, with the highest memory of all runs."""
    fastest_first = sorted(costs, key=lambda cost: cost.wall)
    middle = fastest_first[len(fastest_first) // 2]
    return replace(middle, megabytes=max(cost.megabytes for cost in fastest_first))


def median_costs_in_turns(measurements, rounds):
    """Call each of the `measurements` once in every round, and return the median cost of each.

    A shared machine's speed drifts, and taking turns exposes every measurement to the same drift.
    """
    costs_by_measurement = [[] for _ in measurements]
    for _ in range(rounds):
        for measurement, costs in zip(measurements, costs_by_measurement, strict=True):
            costs.append(measurement())
    return [median_cost(costs) for costs in costs_by_measurement]


def fetch_torch_wheel():
    """Return the path of torch 2.5.1's wheel, and leave what cuwheel reads from its dependencies in the cache."""
    command = [*CUWHEEL, "check", "torch==2.5.1", "--python-version", "3.11", "--fail-on", "never", "--format", "json"]
    report = json.loads(subprocess.check_output(command))
    return Path(report["wheels"][0]["path"])


def print_table_head(*columns):
    """Print the first two lines of a Markdown table."""
    print_table_row(*columns)
    print("|" + "---|" * len(columns))


def print_table_row(*cells):
    """Print a row of a Markdown table at once, as the next may take minutes."""
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def print_comparison(costs_by_name):
    """Print a table of costs, with the speed of each relative to the first."""
    baseline = next(iter(costs_by_name.values()))
    print_table_head("command", "wall s", "CPU s", "peak MB", "speed")
    for name, cost in costs_by_name.items():
        speed = baseline.wall / cost.wall
        print_table_row(name, f"{cost.wall:.1f}", f"{cost.cpu:.1f}", cost.megabytes, f"{speed:.1f}x")
