"""`cuwheel toolkit install`: cold against micromamba, cached against cold, and its bytes against the whole toolkit's.

`toolkits.py MANIFEST...` takes NVIDIA's redistrib_X.Y.Z.json files for the last of these.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, cost, in_turns, median

from cuwheel import config
from cuwheel.host import conda_prefixes
from cuwheel.toolkit import manifest

settings = config.load({})


def locked(version, *flags):
    """The files that an install would fetch."""
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(
            [*CUWHEEL, "toolkit", "lock", version, *flags, "--lock", f"{folder}/lock"], check=True, capture_output=True
        )
        (platform,) = json.loads(Path(folder, "lock").read_text())["platforms"].values()
        return platform["files"]


def compare(micromamba, folder, *flags):
    """Both start with no cache at all, and micromamba is given the same packages with nothing more."""
    packages = [f"{file['package']}={file['version']}" for file in locked("12.6", "--source", "conda", *flags)]
    ours = (*CUWHEEL, "toolkit", "install", "12.6", *flags, "--cache-dir", folder)
    theirs = (
        micromamba,
        "create",
        "-qy",
        "--no-deps",
        "-r",
        folder,
        "-p",
        folder / "env",
        "-c",
        "conda-forge",
        *packages,
    )
    os.environ |= {"CONDA_PKGS_DIRS": str(folder / "pkgs"), "XDG_CACHE_HOME": str(folder / "xdg")}

    def cold(command):
        shutil.rmtree(folder, ignore_errors=True)
        return cost(*command)

    return *in_turns(5, lambda: cold(theirs), lambda: cold(ours)), median(cost(*ours) for _ in range(11))


for path in map(Path, sys.argv[1:]):
    version = manifest.NAME.fullmatch(path.name)[1]
    whole = sum(
        entry.size
        for entry in manifest.read(path.read_bytes(), path.name)
        if entry.platform == "linux-x86_64"
        and entry.package.startswith(("cuda_", "lib", "nsight"))
        and "nvidia" not in entry.package
    )
    default = sum(file["size"] for file in locked(version, "--mirror", path.parent))
    print(f"CUDA {version}: {default / 1e6:.0f} of {whole / 1e6:.0f} MB, {default / whole:.1%}")

with conda_prefixes.installed(["micromamba"], settings.index_options) as prefix, settings.cache.scratch() as scratch:
    print("| seconds | micromamba, cold | cuwheel, cold | cuwheel, cached |\n|---|---|---|---|")
    for name, more in {"the compiler": (), "with cuBLAS": ("--components", "cublas")}.items():
        costs = compare(prefix / "bin/micromamba", scratch / "cold", *more)
        print(f"| {name} |", *(f"{one.wall:.2f} |" for one in costs), flush=True)
