"""Measure what the compiler cache saves on causal-conv1d 1.7.0: in a new folder, and for more Pythons.

Each row is one `cuwheel build` of a newly unpacked sdist, for one GPU. Only the compiler cache starts empty, so nothing
is downloaded while the clock runs.

The `WheelStore` downloads packages into cuwheel's cache. A cost's `wall` is its seconds by the clock, and `cpu` its
seconds of CPU time.
"""

import json
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, measure_command, print_table_head, print_table_row

from cuwheel.build.sdist import find_sdist, unpack_sdist
from cuwheel.config import load
from cuwheel.deps.store import WheelStore
from cuwheel.storage import compiled_objects

SDIST = "causal-conv1d==1.7.0"
FIRST_PYTHON = "3.11"
MORE_PYTHONS = ("3.12", "3.13")
# Without this variable, its setup.py would download a ready wheel.
FLAGS = ("--torch=2.11", "--arch=90", "--force-arch", "--build-environment=CAUSAL_CONV1D_FORCE_BUILD=TRUE")
COMPILE_NOTHING = ("--build-environment=CAUSAL_CONV1D_SKIP_CUDA_BUILD=TRUE", "--fail-on=never")
SHARED_FOLDERS = ("toolkits", "uv", "conda")


class BuildFolders:
    """A cache with the user's downloads and no compiled objects, and the folders of the builds that use it."""

    def __init__(self, folder, store):
        self.folder = folder
        self.sdist = find_sdist(SDIST, store, folder)
        self.cache = folder / "cache"
        self.cache.mkdir()
        for name in SHARED_FOLDERS:
            (store.cache.root / name).mkdir(exist_ok=True)
            (self.cache / name).symlink_to(store.cache.root / name)

    def build(self, *, pythons, more_flags=()):
        """Build in a new folder. Return the cost, the report's hits and misses, and the first wheel's bytes."""
        folder = Path(tempfile.mkdtemp(dir=self.folder))
        project = unpack_sdist(self.sdist, folder / "source")
        command = [*CUWHEEL, "build", project, *FLAGS, *more_flags, f"--python={','.join(pythons)}"]
        command += [f"--cache-dir={self.cache}", f"--output={folder}", "--format=json"]
        report_file = folder / "report.json"
        # Each of cuwheel's exit codes, 0 to 3, is allowed, because the report says more of a failure.
        cost = measure_command("sh", "-c", 'exec "$@" > "$0"', report_file, *command, allowed_exit_codes=range(4))
        report = json.loads(report_file.read_text())
        if not report["ok"] or "compiler_cache" not in report:
            sys.exit(f"the build failed, or had no compiler cache:\n{json.dumps(report, indent=1)}")
        return cost, report["compiler_cache"], Path(report["wheels"][0]["path"]).read_bytes()


def main():
    """Print the table."""
    store = WheelStore(load({}).package_source_options)
    with store.cache.scratch() as folder:
        builds = BuildFolders(folder, store)
        for python in (FIRST_PYTHON, *MORE_PYTHONS):  # this fetches the Python, its torch and the toolkit
            builds.build(pythons=[python], more_flags=COMPILE_NOTHING)
        assert not compiled_objects.list_stored(builds.cache / compiled_objects.FOLDER_NAME)

        full, full_counts, full_wheel = builds.build(pythons=[FIRST_PYTHON])

        def print_row(name, cost, *cache_counts):
            counts = [sum(of_build[key] for of_build in cache_counts) for key in ("hits", "misses")]
            shares = (f"{cost.wall / full.wall:.2f}", f"{cost.cpu / full.cpu:.2f}")
            print_table_row(name, *counts, f"{cost.wall:.0f}", f"{cost.cpu:.0f}", *shares)

        print_table_head("build", "hits", "misses", "wall s", "CPU s", "wall, of the first", "CPU, of the first")
        print_row("one Python, with an empty cache", full, full_counts)
        again, again_counts, again_wheel = builds.build(pythons=[FIRST_PYTHON])
        print_row("the same in a new folder", again, again_counts)
        more, more_counts, _ = builds.build(pythons=MORE_PYTHONS)
        print_row("three Pythons: the first, and then two more", full + more, full_counts, more_counts)
        no_compile, no_compile_counts, _ = builds.build(pythons=[FIRST_PYTHON], more_flags=COMPILE_NOTHING)
        print_row("one Python, with the extension left out", no_compile, no_compile_counts)
        if again_wheel != full_wheel:
            sys.exit("the wheel from the new folder has other bytes")


if __name__ == "__main__":
    main()
