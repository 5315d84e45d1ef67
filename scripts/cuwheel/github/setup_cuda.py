"""Run actions/setup-cuda, which takes the inputs and sets the variables of the action Jimver/cuda-toolkit."""

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cuwheel.cli.arguments import Invocation
from cuwheel.cli.dispatch import dispatch
from cuwheel.cli.execution import execute
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.github import runner
from cuwheel.github.inputs import to_flags
from cuwheel.host import toolkit_variables
from cuwheel.results import Result

# That action's defaults. A toolkit lock file, a CUWHEEL_* variable or pyproject.toml wins over them.
DEFAULT_VERSION = "13.2.0"
DEFAULT_COMPONENTS = ("toolkit",)
# That action's inputs which are accepted and do nothing, each with the reason.
IGNORED_INPUTS = {
    "method": "no installer is run, and only the components that are needed are fetched",
    "linux_local_args": "no installer is run",
    "use_github_cache": "fetching the components is as fast as restoring them",
    "use_local_cache": "the toolkit is always kept in the runner's tool cache, or in cache-dir",
    "log_file_suffix": "there is no installer's log to upload",
}
_COMPONENT_INPUTS = ("components", "sub_packages", "non_cuda_sub_packages")
_NAME_IN_A_LIST = re.compile(r"""[^\s,;\[\]"']+""")  # the list may be plain words or a JSON array
_EXPORTED_PREFIXES = ("CUDA_PATH", "CUDA_HOME", "LD_LIBRARY_PATH")


def install_toolkit(inputs: Mapping[str, str]) -> Result:
    """Run `cuwheel toolkit install` as the inputs say."""
    flags = to_flags(Command.TOOLKIT_INSTALL, inputs)
    flags["components"] = named_components(inputs) or None
    invocation = Invocation.from_flags(Command.TOOLKIT_INSTALL, [], flags)
    return execute(invocation, _install_with_defaults).result


def named_components(inputs: Mapping[str, str]) -> list[str]:
    """Return the toolkit components, such as nvcc or cublas, that any of the inputs lists."""
    lists = [inputs.get(name, "") for name in _COMPONENT_INPUTS]
    return _NAME_IN_A_LIST.findall(" ".join(lists))


def export_toolkit(inputs: Mapping[str, str], result: Result) -> dict[str, str]:
    """Point the job's later steps at the installed toolkit, say which inputs were ignored, and return the outputs."""
    for name, reason in IGNORED_INPUTS.items():
        if inputs.get(name):
            title = f"the input {name.replace('_', '-')} is ignored"
            runner.write_annotation("notice", title, f"It has no meaning here: {reason}.")
    if result.toolkit is None:
        return {}
    variables = toolkit_variables.shell_variables(result.toolkit, os.environ)
    runner.set_variables({name: value for name, value in variables.items() if name.startswith(_EXPORTED_PREFIXES)})
    runner.add_to_path(toolkit_variables.search_path_folders(Path(result.toolkit.root))["PATH"])
    return {"cuda": result.toolkit.version, "CUDA_PATH": result.toolkit.root}


def _install_with_defaults(invocation: Invocation, settings: Settings, result: Result) -> None:
    if not settings.lock:
        settings = replace(
            settings, cuda=settings.cuda or DEFAULT_VERSION, components=settings.components or DEFAULT_COMPONENTS
        )
    dispatch(invocation, settings, result)
