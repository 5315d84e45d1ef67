"""Suggest the fix for the first error in a failed build's output, where one is known."""

import re
from collections.abc import Sequence

from cuwheel.catalog import components as component_names
from cuwheel.util.build_output import first_error

_MISSING_HEADER = re.compile(r"error: ([\w./+-]+): No such file|'([\w./+-]+)' file not found|include file: '(.+?)'")
_MISSING_LIBRARY = re.compile(
    r"cannot find -l([\w+-]+)|unable to find library -l([\w+-]+)|cannot open (?:input )?file '([\w+-]+)\.lib'"
    r"|CUDA::(\w+)|requested CUDA module '([\w+-]+)'|library '([\w+-]+)' not found"
    r"|native (?:static )?library `([\w+-]+)`"  # rustc
    r"|lib([\w+-]+)\.a(?:: No such file|', needed by)"  # a linker, make or Ninja, given a full path
)
_MISSING_MODULE = re.compile(r"ModuleNotFoundError: No module named '(\w+)")
_UNKNOWN_ARCHITECTURE = re.compile(
    r"Unsupported gpu architecture|Unknown CUDA arch|not defined for option 'gpu-architecture'"
)
_TEXTURE_REFERENCE = re.compile(r"\btexture is not a template|\"cudaBindTexture\w*\" is undefined")
_OUT_OF_MEMORY = re.compile(r"^Killed$|Killed signal|died due to signal 9|out of (heap )?memory", re.MULTILINE)


def suggest_fix(output: str, components: Sequence[str]) -> str:
    """Return advice for the first error, or an empty string.

    `components` are the parts of the CUDA toolkit, such as cublas, that were already asked for.
    """
    text = "\n".join(first_error(output))
    if lacking := _lacking_component(text):
        name, component = lacking
        if component in map(component_names.canonical_component, components):
            return f"{name} is part of {component}, and this source's copy lacks it; try another --source"
        where = f"{name} is in the component {component}"
        if component.endswith(component_names.STATIC_SUFFIX):
            where += ", which conda-forge and NVIDIA's archives have and PyPI does not"
        return f"{where}; give --components {','.join([*components, component])}"
    if module := _MISSING_MODULE.search(text):
        if module[1] == "torch":
            return "give --torch with a version, such as --torch 2.9"
        return f"give the package that has {module[1]} with --build-requires"
    if _UNKNOWN_ARCHITECTURE.search(text):
        return "the build names an architecture that this CUDA or torch lacks; give --arch with --force-arch"
    if _TEXTURE_REFERENCE.search(text):
        return "CUDA 12 removed texture references; use texture objects, or give --cuda 11.8"
    if _OUT_OF_MEMORY.search(text):
        return "a compiler may have run out of memory; give fewer --jobs"
    return ""


def _lacking_component(text: str) -> tuple[str, str] | None:
    """Return the header or library that is missing, and the toolkit's component that has it."""
    lookups = (
        (_MISSING_HEADER, component_names.component_with_header),
        (_MISSING_LIBRARY, component_names.component_with_library),
    )
    for pattern, lookup in lookups:
        for match in pattern.finditer(text):
            name = next(filter(None, match.groups()))
            if component := lookup(name):
                return name, component
    return None
