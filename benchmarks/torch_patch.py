"""Measure `cuwheel patch` against `wheel unpack`, patchelf and `wheel pack` making the same edits, on torch 2.5.1.

`patch` writes a copy of a wheel with its faults fixed. It is faster on a wheel that cuwheel has read before.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, fetch_torch_wheel, measure_command, measure_on_unseen_wheel, median_cost, print_comparison

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from tests.support.tools import conda_program

UNSEEN_RUNS = 3


def list_edits(wheel):
    """Return the edits that patch would make, each with its `file` and its `change` in words."""
    report = json.loads(subprocess.check_output([*CUWHEEL, "patch", wheel, "--dry-run", "--format", "json"]))
    return report["wheels"][0]["edits"]


def to_patchelf_arguments(change):
    """Return patchelf's arguments for a change such as `need libx.so` or `set DT_RPATH to $ORIGIN`."""
    if change.startswith("need "):
        return ["--add-needed", change.removeprefix("need ")]
    return ["--force-rpath", "--set-rpath", change.removeprefix("set DT_RPATH to ")]


def measure_patchelf(patchelf, wheel, edits, folder):
    """Return the cost of unpacking a wheel into an empty folder, editing each file once, and packing it again."""
    arguments_by_file = {}
    for edit in edits:
        arguments_by_file.setdefault(edit["file"], []).extend(to_patchelf_arguments(edit["change"]))

    total = measure_command(sys.executable, "-m", "wheel", "unpack", wheel, "-d", folder)
    (tree,) = folder.iterdir()
    for file, arguments in arguments_by_file.items():
        total += measure_command(patchelf, *arguments, tree / file)
    return total + measure_command(sys.executable, "-m", "wheel", "pack", tree, "-d", folder)


def main():
    """Print the table, and how the wheel's size changes."""
    wheel = fetch_torch_wheel()
    patchelf = conda_program("patchelf", "patchelf")
    edits = list_edits(wheel)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        patch = (*CUWHEEL, "patch", "-o", folder / "out")
        by_patchelf = measure_patchelf(patchelf, wheel, edits, folder)
        unseen = median_cost(measure_on_unseen_wheel(wheel, *patch) for _ in range(UNSEEN_RUNS))
        seen = measure_command(*patch, wheel)
        print_comparison(
            {
                "unpack, patchelf, pack": by_patchelf,
                "patch, wheel not seen before": unseen,
                "patch, after a check": seen,
            }
        )
        growth = (folder / "out" / wheel.name).stat().st_size / wheel.stat().st_size - 1
        print(f"\n{len(edits)} edits; the wheel's size changes by {growth:+.3%}")


if __name__ == "__main__":
    main()
