"""Measure what `cuwheel ship` takes after its compile, against installing the wheel and importing it.

The project is examples/rmsnorm, a torch extension. `ship` compiles it, and then fixes, checks, installs and imports the
wheel. A first run fills the caches, and is not counted. `shipping.py FLAG...` passes those flags to `ship`.

A cost's `wall` is its seconds by the clock. `ship` reports the seconds of each of its steps.
"""

import json
import shutil
import statistics
import subprocess
import sys
import time
from pathlib import Path

from measure import CUWHEEL, install_and_import, print_table_head, print_table_row

from cuwheel import config
from cuwheel.remote.uv import Uv

EXAMPLE = Path(__file__).resolve().parent.parent / "examples/rmsnorm"
ROUNDS = 3


def ship(project, output, flags):
    """Return the wheel's path, and the seconds of the whole process less those of the steps up to the build."""
    start = time.monotonic()
    report = json.loads(subprocess.check_output([*CUWHEEL, "ship", project, "-o", output, "--format", "json", *flags]))
    seconds = time.monotonic() - start
    names = [step["name"] for step in report["steps"]]
    steps_until_compiled = report["steps"][: names.index("build") + 1]
    return report["wheels"][0]["path"], seconds - sum(step["seconds"] for step in steps_until_compiled)


def main(flags):
    """Print the table."""
    settings = config.load({})
    # Install with the same cache of uv's as `ship` uses. `variables` are the environment variables that it gives uv.
    uv_cache = Uv(settings.package_source_options).variables.get("UV_CACHE_DIR")  # absent if the user has set it
    uv_flags = ["--cache-dir", uv_cache] if uv_cache else []
    ship_seconds = []
    install_seconds = []
    with settings.cache.scratch() as folder:
        project = shutil.copytree(EXAMPLE, folder / "project")
        for _ in range(1 + ROUNDS):
            wheel, seconds = ship(project, folder / "dist", flags)
            ship_seconds.append(seconds)
            install_seconds.append(install_and_import([wheel, *uv_flags], module="rmsnorm", parent=folder).wall)
    install = statistics.median(install_seconds[1:])
    after_compile = statistics.median(ship_seconds[1:])
    print_table_head("uv's install and the import, s", "ship after its compile, s", "ratio")
    print_table_row(f"{install:.1f}", f"{after_compile:.1f}", f"{after_compile / install:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
