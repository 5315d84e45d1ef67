"""Run actions/setup-cuda, which takes the inputs and sets the variables of the action Jimver/cuda-toolkit.

A component is one part of a toolkit, such as cublas. That action names them as NVIDIA's installers do, and calls them
sub-packages. The integration is the component that lets Visual Studio's MSBuild compile CUDA. A "group" is a name for
several components, such as `toolkit`, and a "source" is a place that they are downloaded from.
"""

import os
import re
import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from cuwheel import toolkit
from cuwheel.catalog import sub_packages
from cuwheel.catalog.components import INTEGRATION_COMPONENT, WantedComponents
from cuwheel.catalog.versions import major_minor
from cuwheel.cli.arguments import Invocation
from cuwheel.cli.execution import execute
from cuwheel.config import Settings
from cuwheel.config.choices import Command
from cuwheel.errors import CuwheelError
from cuwheel.github import runner
from cuwheel.github.inputs import to_flags
from cuwheel.host import toolkit_variables
from cuwheel.results import Result, Toolkit
from cuwheel.toolkit import static_libraries
from cuwheel.wheel.target import Target

# That action's defaults. A toolkit lock file, a CUWHEEL_* variable or pyproject.toml wins over them.
DEFAULT_VERSION = "13.2.0"
DEFAULT_COMPONENTS = ("toolkit",)
# That action's inputs which are accepted and do nothing, each with the reason.
IGNORED_INPUTS = {
    "method": "no installer is run, and only the components that are needed are fetched",
    "linux_local_args": "no installer is run",
    "use_github_cache": "fetching the components is as fast as restoring them",
    "use_local_cache": "the toolkit goes into the tool cache or cache-dir, which only a self-hosted runner keeps",
    "log_file_suffix": "there is no installer's log to upload",
}
_COMPONENT_INPUTS = ("components", "sub_packages", "non_cuda_sub_packages")
_NAME_IN_A_LIST = re.compile(r"""[^\s,;\[\]"']+""")  # the list may be plain words or a JSON array
_EXPORTED_PREFIXES = ("CUDA_PATH", "CUDA_HOME", "LD_LIBRARY_PATH")
_NAME_THE_TOOLKIT = 'give CMake -T "cuda=$env:CUDA_PATH", or -G Ninja'  # advice that several messages end with


def install_toolkit(inputs: Mapping[str, str]) -> Result:
    """Run `cuwheel toolkit install` as the inputs say."""

    def install(_invocation: Invocation, settings: Settings, result: Result) -> None:
        system = Target.from_options(settings.platform).system
        if named_components(inputs):
            settings = replace(settings, components=tuple(_select_components(inputs, system)))
        optional = []  # components to install if a source has them
        if not settings.lock:
            settings = replace(
                settings, cuda=settings.cuda or DEFAULT_VERSION, components=settings.components or DEFAULT_COMPONENTS
            )
            # A group takes only what the first source has, and NVIDIA's archives alone have the integration.
            # `WantedComponents` has those that are named as `required`, and those of a group as `optional`.
            if system == "windows" and INTEGRATION_COMPONENT in WantedComponents.of(settings.components).optional:
                optional.append(INTEGRATION_COMPONENT)
        toolkit.install(settings.cuda, settings.components, settings, result, optional)

    flags = to_flags(Command.TOOLKIT_INSTALL, inputs)
    flags["components"] = None  # `install` reads them, once the platform is known
    return execute(Invocation.from_flags(Command.TOOLKIT_INSTALL, [], flags), install).result


def named_components(inputs: Mapping[str, str]) -> list[str]:
    """Return the toolkit components, such as nvcc or cublas, that any of the inputs lists."""
    return _names_in(inputs, *_COMPONENT_INPUTS)


def export_toolkit(inputs: Mapping[str, str], result: Result) -> dict[str, str]:
    """Point the job's later steps at the installed toolkit, say what was left out, and return the outputs."""
    for name, reason in IGNORED_INPUTS.items():
        if inputs.get(name):
            title = f"the input {name.replace('_', '-')} is ignored"
            runner.write_annotation("notice", title, f"It has no meaning here: {reason}.")
    if result.toolkit is None:
        return {}
    root = Path(result.toolkit.root)
    is_for_windows = toolkit_variables.nvcc_path(root).suffix == ".exe"
    _report_ignored_packages(inputs, "windows" if is_for_windows else "linux")
    _report_static_libraries(inputs, result.toolkit)
    if is_for_windows and sys.platform == "win32":
        _register_with_visual_studio(inputs, result.toolkit)

    variables = toolkit_variables.shell_variables(result.toolkit, os.environ)
    runner.set_variables({name: value for name, value in variables.items() if name.startswith(_EXPORTED_PREFIXES)})
    runner.add_to_path(toolkit_variables.search_path_folders(root)["PATH"])
    return {"cuda": result.toolkit.version, "CUDA_PATH": result.toolkit.root}


def _names_in(inputs: Mapping[str, str], *input_names: str) -> list[str]:
    return _NAME_IN_A_LIST.findall(" ".join(inputs.get(name, "") for name in input_names))


def _select_components(inputs: Mapping[str, str], system: str) -> list[str]:
    """Return the components to install. There is always one, since an empty list would mean the whole toolkit."""
    components = ["nvcc", *_names_in(inputs, "components"), *_select_sub_packages(inputs, system).components]
    if _asks_for_everything(inputs):
        components += DEFAULT_COMPONENTS
    return components


def _select_sub_packages(inputs: Mapping[str, str], system: str) -> sub_packages.SubPackageSelection:
    return sub_packages.select(_names_in(inputs, "sub_packages", "non_cuda_sub_packages"), system)


def _asks_for_everything(inputs: Mapping[str, str]) -> bool:
    """Return whether that action would install the whole toolkit. It does so even with non-cuda-sub-packages."""
    return not _names_in(inputs, "components", "sub_packages")


def _report_ignored_packages(inputs: Mapping[str, str], system: str) -> None:
    """Write one notice for them all, since GitHub shows only ten."""
    ignored = _select_sub_packages(inputs, system).ignored
    if ignored:
        lines = [f"{package}: {reason}." for package, reason in ignored.items()]
        runner.write_annotation("notice", "some sub-packages are ignored", "\n".join(lines))


def _report_static_libraries(inputs: Mapping[str, str], installed: Toolkit) -> None:
    """Say which static libraries that action would have given, unless the user has chosen with `components`."""
    has_dev_package = any("-dev" in name for name in named_components(inputs))
    if _names_in(inputs, "components") or not (has_dev_package or _asks_for_everything(inputs)):
        return
    if lacking := static_libraries.describe_missing(installed):
        runner.write_annotation("notice", "static libraries are left out", f"Unlike NVIDIA's toolkit, {lacking}.")


def _register_with_visual_studio(inputs: Mapping[str, str], installed: Toolkit) -> None:
    """Make a plain `cmake` find the toolkit with its Visual Studio generator, or say why it will not."""
    from cuwheel.build import msbuild, msvc

    def report(level: str, message: str) -> None:
        runner.write_annotation(level, "CMake's Visual Studio generator will not find this CUDA", message)

    wanted = WantedComponents.of(_select_components(inputs, "windows"))
    files = msbuild.list_files(Path(installed.root))
    if not files:
        if INTEGRATION_COMPONENT in wanted.names:
            lacking = f"The toolkit lacks {INTEGRATION_COMPONENT}, which only NVIDIA's archives have"
            report("warning", f"{lacking}. Give CMake -G Ninja.")
        return
    # The files would outlive the job, and lead the machine's other builds to a toolkit that they do not have.
    if os.environ.get("RUNNER_ENVIRONMENT") == "self-hosted" and INTEGRATION_COMPONENT not in wanted.required:
        kept = f"A self-hosted runner's Visual Studio is changed only if you name {INTEGRATION_COMPONENT}"
        report("notice", f"{kept}. Or {_NAME_THE_TOOLKIT}.")
        return
    try:
        folders = msbuild.find_folders(msvc.find_studios(os.environ))
        for folder in folders:
            msbuild.register(files, folder)
        shadowing = {msbuild.default_release(folder) for folder in folders} - {major_minor(installed.version)}
    except (OSError, CuwheelError) as error:
        report("warning", f"The MSBuild files cannot be copied into Visual Studio ({error}), so {_NAME_THE_TOOLKIT}.")
        return
    if not folders:
        report("warning", "This machine has no Visual Studio with the C++ build tools.")
    elif shadowing:
        newer = ", ".join(sorted(shadowing))
        report("warning", f"Visual Studio also has CUDA {newer}, and CMake takes the newest, so {_NAME_THE_TOOLKIT}.")
