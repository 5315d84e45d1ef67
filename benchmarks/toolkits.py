"""Measure `cuwheel toolkit install`, which installs parts of a CUDA toolkit.

The table compares an install into an empty cache (a cold install) with micromamba's, and with a repeated install.

`toolkits.py MANIFEST...` also prints the share of the whole toolkit's bytes that a default install downloads. Each
manifest is one of NVIDIA's redistrib_X.Y.Z.json files.

A "cost" is the measurement of a command, and its `wall` is the elapsed time in seconds.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, measure_command, median_cost, median_costs_in_turns, print_table_head, print_table_row

from cuwheel import config
from cuwheel.host import conda_prefixes
from cuwheel.toolkit.sources.redist_manifest import MANIFEST_NAME, parse_manifest

CUDA = "12.6"
COLD_ROUNDS = 5
CACHED_RUNS = 11
FLAGS_BY_ROW = {"the compiler": (), "with cuBLAS": ("--components", "cublas")}


def list_files_to_fetch(version, *flags):
    """Return the package, version and size of each file that an install would fetch, by writing a lock file."""
    with tempfile.TemporaryDirectory() as folder:
        lock = Path(folder, "lock")
        subprocess.run([*CUWHEEL, "toolkit", "lock", version, *flags, "--lock", lock], check=True, capture_output=True)
        (platform,) = json.loads(lock.read_text())["platforms"].values()
        return platform["files"]


def is_part_of_toolkit(entry):
    """Return whether a manifest's archive belongs to the Linux toolkit, and not to the driver or its tools."""
    is_cuda_package = entry.package.startswith(("cuda_", "lib", "nsight")) and "nvidia" not in entry.package
    return is_cuda_package and entry.platform == "linux-x86_64"


def print_share_of_bytes(manifest):
    """Print how much of a release's archives a default install fetches."""
    version = MANIFEST_NAME.fullmatch(manifest.name)[1]
    entries = parse_manifest(manifest.read_bytes(), manifest.name)
    whole = sum(entry.size for entry in entries if is_part_of_toolkit(entry))
    fetched = sum(file["size"] for file in list_files_to_fetch(version, "--mirror", manifest.parent))
    print(f"CUDA {version}: {fetched / 1e6:.0f} of {whole / 1e6:.0f} MB, {fetched / whole:.1%}")


def compare_installs(micromamba, folder, flags):
    """Return the costs of a cold install by micromamba, of one by cuwheel, and of cuwheel's cached one.

    Both start with no cache at all, and micromamba is given the same packages with nothing more.
    """
    files = list_files_to_fetch(CUDA, "--source", "conda", *flags)
    packages = [f"{file['package']}={file['version']}" for file in files]
    folder_flags = ("-r", folder, "-p", folder / "env")
    by_micromamba = (micromamba, "create", "-qy", "--no-deps", *folder_flags, "-c", "conda-forge", *packages)
    by_cuwheel = (*CUWHEEL, "toolkit", "install", CUDA, *flags, "--cache-dir", folder)
    os.environ["CONDA_PKGS_DIRS"] = str(folder / "pkgs")
    os.environ["XDG_CACHE_HOME"] = str(folder / "xdg")

    def measure_cold(command):
        shutil.rmtree(folder, ignore_errors=True)
        return measure_command(*command)

    cold = median_costs_in_turns([lambda: measure_cold(by_micromamba), lambda: measure_cold(by_cuwheel)], COLD_ROUNDS)
    cached = median_cost(measure_command(*by_cuwheel) for _ in range(CACHED_RUNS))
    return [*cold, cached]


def main(manifests):
    """Print a line for each manifest, and then the table of times."""
    settings = config.load({})
    for manifest in manifests:
        print_share_of_bytes(Path(manifest))

    # Install micromamba itself into cuwheel's cache, and keep it from being pruned meanwhile.
    with (
        conda_prefixes.install_and_hold(["micromamba"], settings.package_source_options) as prefix,
        settings.cache.scratch() as scratch,
    ):
        print_table_head("seconds", "micromamba, cold", "cuwheel, cold", "cuwheel, cached", "ratio, cold")
        for name, flags in FLAGS_BY_ROW.items():
            costs = compare_installs(prefix / "bin/micromamba", scratch / "cold", flags)
            seconds = [f"{cost.wall:.2f}" for cost in costs]
            by_micromamba, by_cuwheel, _ = costs
            print_table_row(name, *seconds, f"{by_cuwheel.wall / by_micromamba.wall:.2f}")


if __name__ == "__main__":
    main(sys.argv[1:])
