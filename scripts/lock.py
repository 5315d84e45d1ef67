#!/usr/bin/env python3
"""Write scripts/locks/ from pyproject.toml. Needs Python 3.11 or later, and uv on PATH.

Each lock is a requirements file with hashes, which launcher.py installs when a command first needs it. Two locks may
share a package. The versions that are locked now are kept, unless --upgrade is given.
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCRIPTS = Path(__file__).resolve().parent
LOCKS = SCRIPTS / "locks"
# The locks besides `core`, each with the dependencies that it is for. A lock also gets what they need beyond `core`.
ON_DEMAND = {
    "lief": ("lief", "pefile"),
    "ziglang": ("ziglang",),
    "py-rattler": ("py-rattler",),
    "auditwheel": ("auditwheel", "patchelf"),
    "delvewheel": ("delvewheel",),
    "ghapi": ("ghapi",),
}
HEADER = "# Written by scripts/lock.py.\n"
UV_FLAGS = ("--universal", "--python-version=3.10", "--generate-hashes", "--no-header", "--no-annotate", "--quiet")


def resolve(requirements: list[str], preferred: str) -> dict[str, str]:
    """Return the lock's text for each package, with hashes and no URL. `preferred` is an earlier lock."""
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "lock.txt")
        output.write_text(preferred, "utf-8")  # uv keeps the versions that its output file has
        command = ["uv", "pip", "compile", "-", *UV_FLAGS, f"--output-file={output}"]
        subprocess.run(command, input="\n".join(requirements), text=True, check=True)
        text = output.read_text("utf-8")
    entries: dict[str, str] = {}
    for entry in re.split(r"(?m)^(?=\w)", text)[1:]:  # a package has an entry for each version, by marker
        package = entry.partition("==")[0]
        entries[package] = entries.get(package, "") + entry
    return entries


def main(upgrade: bool) -> None:
    """Resolve all groups together, so that they can share one environment, and split the outcome into the locks."""
    project = tomllib.loads((SCRIPTS.parent / "pyproject.toml").read_text("utf-8"))
    dependencies = project["project"]["dependencies"]
    groups = project["dependency-groups"]
    current = "" if upgrade else "".join(path.read_text("utf-8") for path in LOCKS.glob("*.txt"))
    entries = resolve([*dependencies, *(line for group in groups.values() for line in group)], current)

    def packages_for(requirements: list[str]) -> set[str]:
        return set(resolve(requirements, "".join(entries.values())))

    on_demand_names = tuple(name for names in ON_DEMAND.values() for name in names)
    locks = {"core": packages_for([line for line in dependencies if not line.startswith(on_demand_names)])}
    for lock, names in ON_DEMAND.items():
        locks[lock] = packages_for([line for line in dependencies if line.startswith(names)]) - locks["core"]
    run_time_packages = packages_for(dependencies)
    # Each dependency group is a lock too, without the packages that the locks above have.
    for group, requirements in groups.items():
        locks[group] = packages_for(requirements) - run_time_packages
    for lock, packages in locks.items():
        (LOCKS / f"{lock}.txt").write_text(HEADER + "".join(entries[package] for package in sorted(packages)))


if __name__ == "__main__":
    main(upgrade="--upgrade" in sys.argv[1:])
