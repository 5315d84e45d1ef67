"""Measure how `cuwheel index` scales from an index of 500 wheels to one of 5,000.

The wheels are tiny, so that the time is the index's own. Each version has 100: 5 CUDA releases, 4 torches, 5 Pythons.

`cuwheel index` adds wheels to a static package index. A cost has a command's seconds of `cpu` and its peak `megabytes`.
"""

import itertools
import sys
import tempfile
from functools import partial
from pathlib import Path

from measure import CUWHEEL, measure_command, median_costs_in_turns, print_table_head, print_table_row

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.kit import write_wheel

COUNTS = (500, 5000)
ROUNDS = 5
# Each is a CUDA release (118 for 11.8), a minor version of torch 2, and a minor version of Python 3.
BUILDS = list(itertools.product((118, 126, 128, 130, 132), range(8, 12), range(10, 15)))
NEW_VERSIONS = itertools.count()


def write_wheels(folder, count):
    """Write `count` wheels of one project."""
    for number in range(count):
        cuda, torch_minor, python_minor = BUILDS[number % len(BUILDS)]
        version = f"1.{number // len(BUILDS)}+cu{cuda}torch2.{torch_minor}"
        tag = f"cp3{python_minor}-cp3{python_minor}-manylinux_2_28_x86_64"
        write_wheel(folder / "dist", "demo", version, requires=[f"torch==2.{torch_minor}.*"], tag=tag)


def measure_index(folder, wheels):
    """Return the cost of adding wheels to the index in a folder."""
    return measure_command(*CUWHEEL, "index", wheels, "-o", folder / "site", "--cache-dir", folder / "cache")


def measure_adding_one(folder):
    """Return the cost of adding a new wheel."""
    return measure_index(folder, write_wheel(folder / "new", "demo", f"2.{next(NEW_VERSIONS)}+cu130torch2.11"))


def print_costs(name, small, large):
    """Print a row of the table."""
    print_table_row(name, f"{small.cpu:.1f}", f"{large.cpu:.1f}", f"{large.cpu / small.cpu:.1f}x", large.megabytes)


def main():
    """Print the table."""
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, str(count)) for count in COUNTS]
        for folder, count in zip(folders, COUNTS, strict=True):
            write_wheels(folder, count)
        print_table_head("run", *(f"CPU s, {count:,} wheels" for count in COUNTS), "ratio", "peak MB")
        print_costs("list all in a new index", *(measure_index(folder, folder / "dist") for folder in folders))
        print_costs(
            "add one", *median_costs_in_turns([partial(measure_adding_one, folder) for folder in folders], ROUNDS)
        )


if __name__ == "__main__":
    main()
