"""actions/setup-cuda, which stands in for Jimver/cuda-toolkit."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cuwheel.github import runner
from cuwheel.host import toolkit_variables
from cuwheel.results import Result

# That action's defaults. A lock, a CUWHEEL_* variable or pyproject.toml goes before them.
_FALLBACKS = {"cuda": "13.2.0", "components": ("toolkit",)}
_MEANINGLESS = {
    "method": "no installer is run, and only the components that are needed are fetched",
    "linux_local_args": "no installer is run",
    "use_github_cache": "fetching the components is as fast as restoring them",
    "use_local_cache": "the toolkit is always kept in the runner's tool cache, or in cache-dir",
    "log_file_suffix": "there is no installer's log to upload",
}


def flags(inputs: Mapping[str, Any]) -> dict[str, Any]:
    """The lists of packages are JSON arrays of plain names, so their words are all that matters."""
    lists = " ".join(inputs.get(name) or "" for name in ("components", "sub_packages", "non_cuda_sub_packages"))
    components = re.findall(r"""[^\s,;\[\]"']+""", lists) or None
    own = {"components": components, "fallbacks": _FALLBACKS, "verbose": os.environ.get("RUNNER_DEBUG") == "1"}
    return {**inputs, "command": "toolkit install", "subjects": [], **own}


def conclude(inputs: Mapping[str, Any], result: Result) -> dict[str, str]:
    """Set the job's variables, and return the outputs."""
    for name, reason in _MEANINGLESS.items():
        if inputs.get(name):
            runner.notice(f"the input {name.replace('_', '-')} is ignored", f"It has no meaning here: {reason}.")
    if result.toolkit is None:
        return {}
    every = toolkit_variables.for_shell(result.toolkit, os.environ)
    runner.set_variables(
        {k: v for k, v in every.items() if k.startswith(("CUDA_PATH", "CUDA_HOME", "LD_LIBRARY_PATH"))}
    )
    runner.add_to_path(toolkit_variables.folders(Path(result.toolkit.root))["PATH"])
    return {"cuda": result.toolkit.version, "CUDA_PATH": result.toolkit.root}
