"""Add the table [tool.cuwheel] to the end of a pyproject.toml that has none. No byte that the file has is changed.

A `ProjectSurvey` is what `cuwheel init` read from the project's files, and `Defaults` are the versions and GPUs that it
chose. A `Change` is a file's line in the report, with any new content and what the user has to do next.
"""

import json
from pathlib import Path

from cuwheel.config import pyproject
from cuwheel.errors import InputError
from cuwheel.init import changes
from cuwheel.init.changes import Change
from cuwheel.init.defaults import Defaults
from cuwheel.init.survey import SCIKIT_BUILD_CORE, ProjectSurvey
from cuwheel.results.setup import FileStatus, SetupFile
from cuwheel.util.text import parse_toml, read_text


def add_settings(root: Path, project: Path, survey: ProjectSurvey, defaults: Defaults) -> Change:
    """Return what becomes of the project's pyproject.toml."""
    path = project / "pyproject.toml"
    name = path.relative_to(root).as_posix()
    if pyproject.has_table(path):
        return Change(SetupFile(name, FileStatus.KEPT, "it has [tool.cuwheel]"))

    table = _format_table(survey, defaults)
    add_by_hand = f"Add these settings to {name}:\n{table.rstrip()}"
    if path.is_symlink():
        return Change(SetupFile(name, FileStatus.KEPT, "it is a link, which others may share"), next_step=add_by_hand)
    if not path.exists():
        next_step = ""
        if survey.torch is not None:
            next_step = f"With {name}, pip isolates the build: name torch in its `build-system.requires`."
        return Change(SetupFile(name, FileStatus.WRITTEN, "with [tool.cuwheel]"), table.encode(), next_step)

    text = read_text(path)
    addition = _separator_after(text) + table
    try:
        parse_toml(text + addition, name)
    except InputError:
        return Change(SetupFile(name, FileStatus.KEPT, "its `tool` is an inline table"), next_step=add_by_hand)
    old = path.read_bytes()
    file = SetupFile(name, FileStatus.UPDATED, "[tool.cuwheel] is added at its end")
    return Change(file, old + changes.encode_like(old, addition))


def option_to_switch_on(survey: ProjectSurvey) -> str:
    """Return the CMake option that the table sets, or an empty string if there is not just one."""
    # `cuda_options` are the build's options that seem to switch CUDA on, and are off by default.
    if survey.backend == SCIKIT_BUILD_CORE and len(survey.cuda_options) == 1:
        return survey.cuda_options[0]
    return ""


def _format_table(survey: ProjectSurvey, defaults: Defaults) -> str:
    lines = [
        "[tool.cuwheel]",
        "# The oldest glibc to serve. To link the system's libraries, build in a manylinux `container`.",
        'manylinux = "2_28"',
    ]
    if defaults.arch:
        lines.append("# The GPUs to compile for, from Turing on. Later ones get PTX.")
        lines.append(f"arch = {json.dumps(defaults.arch)}")
    else:
        lines.append("# The build names its own GPUs. To choose others, set `arch` and `force-arch = true`.")
    if option := option_to_switch_on(survey):
        lines.append("# This option is off by default, and seems to be what builds the CUDA code.")
        lines.append(f'config-setting = ["cmake.define.{option}=ON"]')
    if survey.force_build_variables:
        variables = ", ".join(f'{name} = "TRUE"' for name in survey.force_build_variables)
        lines.append("# Without this, setup.py downloads a published wheel and builds none.")
        lines.append(f"build-environment = {{ {variables} }}")
    return "\n".join(lines) + "\n"


def _separator_after(text: str) -> str:
    """Return the line ends that leave one empty line after a text."""
    text = text.replace("\r\n", "\n")
    if not text or text.endswith("\n\n"):
        return ""
    if text.endswith("\n"):
        return "\n"
    return "\n\n"
