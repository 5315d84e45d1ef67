"""Run auditwheel or delvewheel, which copy a machine's libraries into a wheel, and say which files they may copy."""

import importlib.util
import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cuwheel.errors import StepError
from cuwheel.util import optional_deps, process

log = logging.getLogger(__name__)
# Run as `python -c THIS FOLDER MODULE ARGUMENTS...`. The tool may have been installed since this Python's start.
_RUN_MODULE = (
    "import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"
)


def run_repair_tool(
    tool: str, wheel: Path, flags: Sequence[str], excluded: Iterable[str], variables: Mapping[str, str], scratch: Path
) -> Path:
    """Return the repaired wheel. `excluded` are the libraries not to copy, and `variables` are set for the tool.

    Raise StepError, which blames the wheel, if the tool fails.
    """
    # Install the tool if this is its first use. Its module and its package have the same name.
    optional_deps.require(tool, tool)
    log.info("copying other libraries into the wheel")
    spec = importlib.util.find_spec(tool)
    site_folder = Path(spec.origin or "").parent.parent if spec else Path()
    env = dict(os.environ)
    env.pop("AUDITWHEEL_PLAT", None)  # cuwheel gives the wheel its tag afterwards
    patchelf_folders = [str(site_folder / "bin"), str(Path(sys.executable).parent)]
    env["PATH"] = os.pathsep.join([*patchelf_folders, env.get("PATH", os.defpath)])
    env |= variables
    output_folder = scratch / "vendored"
    arguments = [*flags, "--wheel-dir", str(output_folder), *(f"--exclude={name}" for name in sorted(excluded))]
    outcome = process.run([sys.executable, "-c", _RUN_MODULE, site_folder, tool, "repair", *arguments, wheel], env=env)
    if outcome.code:
        raise StepError(f"{tool} could not copy the libraries that {wheel.name} needs into it:\n{outcome.tail(8)}")
    return next(output_folder.glob("*.whl"), wheel)  # delvewheel writes nothing for a wheel that it has repaired before


def may_copy_from(path: Path, excluded_folders: Sequence[Path]) -> bool:
    """Return whether a library may be copied into a wheel: it is in no Python package and no excluded folder."""
    return "site-packages" not in path.parts and not is_within(str(path), excluded_folders)


def is_within(path: str, folders: Sequence[Path]) -> bool:
    """Return whether a path is absolute and lies in one of these folders."""
    return os.path.isabs(path) and any(Path(path).resolve().is_relative_to(folder.resolve()) for folder in folders)
