"""Run auditwheel or delvewheel, which copy other libraries into a wheel."""

import importlib.util
import logging
import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from cuwheel.errors import StepError
from cuwheel.util import optional_deps, process

log = logging.getLogger(__name__)
_START = "import runpy, sys; sys.path.append(sys.argv.pop(1)); runpy.run_module(sys.argv.pop(1), run_name='__main__')"


def repaired(
    tool: str, built: Path, flags: Sequence[str], leave_out: Iterable[str], more: Mapping[str, str], scratch: Path
) -> Path:
    """`more` is added to the environment. delvewheel writes nothing for a wheel that it has repaired before."""
    optional_deps.require(tool, tool)
    log.info("copying other libraries into the wheel")
    spec = importlib.util.find_spec(tool)
    site = Path(spec.origin or "").parent.parent if spec else Path()
    programs = [str(site / "bin"), str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]  # for patchelf
    env = {k: v for k, v in os.environ.items() if k != "AUDITWHEEL_PLAT"} | {"PATH": os.pathsep.join(programs), **more}
    flags = [*flags, "--wheel-dir", str(scratch / "vendored"), *(f"--exclude={name}" for name in sorted(leave_out))]
    outcome = process.run([sys.executable, "-c", _START, site, tool, "repair", *flags, built], env=env)
    if outcome.code:
        raise StepError(f"{tool} could not copy the libraries that {built.name} needs into it:\n{outcome.tail(8)}")
    return next((scratch / "vendored").glob("*.whl"), built)
