"""`cuwheel patch` against unpack, patchelf and pack making the same edits, on torch 2.5.1."""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import CUWHEEL, cost, median, show, torch_wheel, unseen

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
from tests.support.tools import conda_program


def patchelf_arguments(change):
    if change.startswith("need "):
        return "--add-needed", change.removeprefix("need ")
    return "--force-rpath", "--set-rpath", change.removeprefix("set DT_RPATH to ")


wheel, patchelf = torch_wheel(), conda_program("patchelf", "patchelf")
edits = json.loads(subprocess.check_output([*CUWHEEL, "patch", wheel, "--dry-run", "--format", "json"]))["wheels"][0][
    "edits"
]
with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    script = cost(sys.executable, "-m", "wheel", "unpack", wheel, "-d", folder)
    (tree,) = folder.iterdir()
    for file in dict.fromkeys(edit["file"] for edit in edits):
        arguments = [word for edit in edits if edit["file"] == file for word in patchelf_arguments(edit["change"])]
        script += cost(patchelf, *arguments, tree / file)
    script += cost(sys.executable, "-m", "wheel", "pack", tree, "-d", folder)
    patch = (*CUWHEEL, "patch", "-o", folder / "out")
    show(
        {
            "unpack, patchelf, pack": script,
            "patch, wheel not seen before": median(unseen(wheel, *patch) for _ in range(3)),
            "patch, after a check": cost(*patch, wheel),
        }
    )
    growth = (folder / "out" / wheel.name).stat().st_size / wheel.stat().st_size - 1
    print(f"\n{len(edits)} edits; the wheel's size changes by {growth:+.3%}")
