"""Measure what `cuwheel slim --driver 550` saves on published CUDA 12 wheels, and its time for each MB.

The arguments are wheels or requirements to use instead of the usual ones. `--slim-level=N` is passed on.

`slim` makes a wheel's GPU code smaller. `--driver 550` says that no older NVIDIA driver need run it, which allows
Zstandard.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, measure_command, print_table_head, print_table_row

WHEELS = (
    "tensor0-cuda12==0.2.0",
    "xformers==0.0.35",
    "bbhx-cuda12x==1.2.3",
    "ctranslate2==4.9.5",
    "bitsandbytes==0.50.2",
    "faiss-gpu-cu12==1.14.1.post1",
)


def fetch(requirement, folder):
    """Return the path of an unchanged copy of a wheel. With no driver and no GPU named, slim only copies it."""
    command = [*CUWHEEL, "slim", requirement, "--python-version=3.11", "--slim-level=1", "--format=json", "-o", folder]
    report = json.loads(subprocess.check_output(command, stderr=subprocess.DEVNULL))["wheels"][0]
    # `edits` lists the changes that slim made.
    if report["edits"]:
        sys.exit(f"{requirement} needs driver 550 already, so this benchmark cannot fetch it unchanged")
    return Path(report["path"])


def main(arguments):
    """Print a row for each wheel."""
    flags = [argument for argument in arguments if argument.startswith("--")]
    requirements = [argument for argument in arguments if argument not in flags] or WHEELS
    print_table_head("wheel", "MB before", "MB after", "saved", "wall s", "CPU s", "CPU s per MB", "peak MB")
    for requirement in requirements:
        with tempfile.TemporaryDirectory() as folder:
            original = fetch(requirement, Path(folder, "original"))
            cost = measure_command(*CUWHEEL, "slim", original, "--driver=550", *flags, "-o", folder)
            before = original.stat().st_size / 10**6
            after = Path(folder, original.name).stat().st_size / 10**6
        sizes = (f"{before:.1f}", f"{after:.1f}", f"{1 - after / before:.0%}")
        times = (f"{cost.wall:.0f}", f"{cost.cpu:.0f}", f"{cost.cpu / before:.2f}")
        print_table_row(" ".join(original.name.split("-")[:2]), *sizes, *times, cost.megabytes)  # peak memory


if __name__ == "__main__":
    main(sys.argv[1:])
