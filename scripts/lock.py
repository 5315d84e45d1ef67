#!/usr/bin/env python3
"""Write scripts/locks/ anew from pyproject.toml. Needs Python 3.11 or later, and uv on PATH."""

import re
import subprocess
import sys
from pathlib import Path

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

SCRIPTS = Path(__file__).resolve().parent
HEAVY = {
    "lief": {"lief"},
    "ziglang": {"ziglang"},
    "py-rattler": {"py-rattler"},
    "auditwheel": {"auditwheel", "patchelf"},
}
# These are locked with the packages that nothing else needs.
ON_DEMAND = {"delvewheel": ("delvewheel",), "ghapi": ("ghapi", "httpx2")}
HEADER = "# Written by scripts/lock.py.\n"


def resolved(requirements: list[str]) -> dict[str, str]:
    """Each package's entries, with hashes and no address."""
    flags = ("--universal", "--python-version=3.10", "--generate-hashes", "--no-header", "--no-annotate", "--quiet")
    text = subprocess.check_output(["uv", "pip", "compile", "-", *flags], input="\n".join(requirements), text=True)
    entries: dict[str, str] = {}
    for entry in re.split(r"(?m)^(?=\w)", text)[1:]:
        entries[entry.partition("==")[0]] = entries.get(entry.partition("==")[0], "") + entry
    return entries


def main() -> None:
    """All groups are resolved together, so that they can share one environment."""
    project = tomllib.loads((SCRIPTS.parent / "pyproject.toml").read_text("utf-8"))
    run_time, groups = project["project"]["dependencies"], project["dependency-groups"]
    everything = resolved([*run_time, *(line for group in groups.values() for line in group)])
    core = resolved(run_time).keys()
    on_demand = tuple(name for names in ON_DEMAND.values() for name in names)
    always = resolved([line for line in run_time if not line.startswith(on_demand)]).keys()
    locks = {"core": always - set().union(*HEAVY.values()), **HEAVY}
    for lock, names in ON_DEMAND.items():
        locks[lock] = resolved([line for line in run_time if line.startswith(names)]).keys() - always
    locks |= {name: resolved(group).keys() - core for name, group in groups.items()}
    for name, packages in locks.items():
        (SCRIPTS / "locks" / f"{name}.txt").write_text(
            HEADER + "".join(everything[package] for package in sorted(packages))
        )


if __name__ == "__main__":
    main()
