"""Turn a call that loads a library, such as `ctypes.CDLL(path)`, or that changes the DLL search, into a `ScriptStep`.

Functions are recognised by the last part of their name alone, whichever module or object they are taken from.

The code is not run. Each argument is a `Value`: the strings that it may contain, marked `computed` if they are only
parts of it. A step has `names` for the file and `hints` for its folders, where a FROM_ marker says how the path starts.
An OPEN step loads by path, a SEARCH step by bare name, and a FIND step through cuda-pathfinder, NVIDIA's Python
package that finds and loads its libraries.
FROM_OTHER_HINTS stands for a folder that the other hints name. A step is `shared` if it uses RTLD_GLOBAL, and is not
`certain` if it may not happen. Its `winmode` is the flags of Windows' LoadLibraryEx.
"""

import re
from dataclasses import replace

from cuwheel.importscan.script import FROM_CUDA_PATH, FROM_OTHER_HINTS, PATH_VARIABLE_MARKER, ScriptStep, StepKind
from cuwheel.importscan.values import Value, merge_values

_CTYPES_OPENERS = ("CDLL", "PyDLL", "WinDLL", "LoadLibrary", "OleDLL")
_WIN32_OPENERS_WITHOUT_FLAGS = ("LoadLibraryA", "LoadLibraryW")
_WIN32_OPENERS_WITH_FLAGS = ("LoadLibraryExA", "LoadLibraryExW")
_OPENERS_THAT_ADD_DOT_DLL = (*_CTYPES_OPENERS, *_WIN32_OPENERS_WITHOUT_FLAGS, *_WIN32_OPENERS_WITH_FLAGS)
_OPENERS_WITH_PATH_IN_ANY_ARGUMENT = ("load_library", "ExtensionFileLoader")
_DIRECTORY_ADDERS = ("add_dll_directory", "AddDllDirectory", "SetDllDirectoryA", "SetDllDirectoryW")
_CUDA_PATHFINDER = "load_nvidia_dynamic_lib"
LOAD_FUNCTIONS = (
    *_OPENERS_THAT_ADD_DOT_DLL,
    "dlopen",
    *_OPENERS_WITH_PATH_IN_ANY_ARGUMENT,
    *_DIRECTORY_ADDERS,
    _CUDA_PATHFINDER,
)

_HINTS_OF_A_GLOBAL_CUDA = {PATH_VARIABLE_MARKER, FROM_CUDA_PATH, FROM_OTHER_HINTS, "bin", "x64"}
_LIBRARY_FILE_NAME = re.compile(r"\.so\b|\.dll\b|\.pyd\b|^lib\w.*\*", re.IGNORECASE)
_VERSIONED_LIBRARY = re.compile(r"lib\w[\w+-]*\.so\..+")
_FORMAT_FIELD = re.compile(r"\{\w*\}")
_NAME_WITHOUT_SUFFIX = re.compile(r"\w[\w+-]*")


def make_linux_step(
    function: str, arguments: list[Value], keywords: dict[str, Value], source: str
) -> ScriptStep | None:
    """Return the step for a call to one of LOAD_FUNCTIONS, or None if the code does not show what it loads.

    `source` is the wheel's member that makes the call.
    """
    mode = merge_values([*arguments[1:], *keywords.values()])
    step = _make_common_step(function, arguments, source, rtld_global="RTLD_GLOBAL" in mode.strings)
    if step and "RTLD_LAZY" in mode.strings:
        return replace(step, lazy=True)
    return step


def make_windows_step(
    function: str, arguments: list[Value], keywords: dict[str, Value], source: str
) -> ScriptStep | None:
    """Return the step for a call on Windows, or None. There, `.dll` may be left out and flags choose the search."""
    winmode = _load_library_flags(function, arguments, keywords)
    if function in _WIN32_OPENERS_WITH_FLAGS:
        arguments = arguments[:1]
    if arguments and function in _OPENERS_THAT_ADD_DOT_DLL:
        name = arguments[0].constant
        if isinstance(name, str) and _NAME_WITHOUT_SUFFIX.fullmatch(name):
            arguments = [Value.of(f"{name}.dll")]

    step = _make_common_step(function, arguments, source, rtld_global=False)
    if step is None or step.kind not in (StepKind.OPEN, StepKind.SEARCH):
        return step
    if _looks_in_global_cuda(step):  # model that as a search of PATH, which is what flags of 0 select
        names = tuple(name.replace(".*", ".dll") for name in step.names)
        return ScriptStep(StepKind.SEARCH, names, certain=False, source=source, winmode=0)
    return replace(step, winmode=winmode)


def make_path_change_step(new_path: Value, source: str) -> ScriptStep:
    """Return the step for an assignment to PATH. It appends if the value starts with the old PATH, or else prepends."""
    entries = []
    for string in new_path.strings:
        if ";" in string:
            entries += [entry for entry in string.split(";") if entry != "*"]
        else:
            entries.append(string)
    components = _path_components(tuple(entries))
    hints = tuple(component for component in components if component != PATH_VARIABLE_MARKER)
    if components[:1] == (PATH_VARIABLE_MARKER,):
        return ScriptStep(StepKind.APPEND_PATH, hints=hints, source=source)
    return ScriptStep(StepKind.PREPEND_PATH, hints=hints, source=source)


def make_handover_step(variable: str, value: Value, source: str) -> ScriptStep | None:
    """Return the step for putting the paths of Linux libraries into an environment variable, or else None.

    That is how Python code asks compiled code to load them. Whether it does cannot be seen, so they are taken to be
    loaded, and a failure is hidden as by a `try`. The loader's own variables have no effect on a running process.
    """
    if variable.strip("'").startswith("LD_"):
        return None
    names = tuple(name for name in _path_components(value.strings) if _VERSIONED_LIBRARY.fullmatch(name))
    if not names or not value.computed:  # a constant is no installed file's path
        return None
    load = ScriptStep(StepKind.OPEN, names, certain=False, source=source)
    # An ATTEMPT step stands for a `try` statement.
    return ScriptStep(StepKind.ATTEMPT, body=(load,))


def _make_common_step(function: str, arguments: list[Value], source: str, rtld_global: bool) -> ScriptStep | None:
    """Return the step for a call, as far as it is the same on both systems."""
    path_arguments = arguments if function in _OPENERS_WITH_PATH_IN_ANY_ARGUMENT else arguments[:1]
    path = merge_values(path_arguments)
    components = _path_components(path.strings)

    if function == _CUDA_PATHFINDER:
        if components and not path.computed:
            return ScriptStep(StepKind.FIND, components, source=source)
        return ScriptStep(StepKind.FIND, ("*",), source=source)  # the code does not show which library
    if function in _DIRECTORY_ADDERS:
        return ScriptStep(StepKind.ADD_DIRECTORY, hints=components, source=source)

    file_names = tuple(component for component in components if _LIBRARY_FILE_NAME.search(component))
    is_bare_name = not path.computed and components == path.strings and not _passes_folder(function, arguments)
    if file_names and is_bare_name:
        return ScriptStep(StepKind.SEARCH, file_names, shared=rtld_global, source=source)
    if not file_names:
        for_macos = tuple(component for component in components if component.endswith(".dylib"))
        file_names = (*for_macos, *_patterns_with_any_suffix(components))
    if not file_names:
        return None
    hints = tuple(component for component in components if component not in file_names)
    return ScriptStep(StepKind.OPEN, file_names, hints, shared=rtld_global, source=source)


def _passes_folder(function: str, arguments: list[Value]) -> bool:
    """Return whether a call has more arguments than a name and, where the function takes one, a mode."""
    if function == "load_library":
        return len(arguments) > 1
    return len(arguments) > 2


def _patterns_with_any_suffix(components: tuple[str, ...]) -> tuple[str, ...]:
    """Return patterns for a file whose suffix is added by a helper, as in `load_library(find("_C"))`."""
    patterns = []
    for component in components:
        if _NAME_WITHOUT_SUFFIX.fullmatch(component):
            patterns += [f"{component}.*", f"lib{component}.*"]
    return tuple(patterns)


def _load_library_flags(function: str, arguments: list[Value], keywords: dict[str, Value]) -> int | None:
    """Return the flags that LoadLibraryEx gets, or None if they are Python's own or are not known."""
    if function in _WIN32_OPENERS_WITHOUT_FLAGS:
        return 0
    if function not in _WIN32_OPENERS_WITH_FLAGS:
        flags = keywords.get("winmode", Value()).constant
    elif len(arguments) == 3:  # LoadLibraryExW(name, file, flags)
        flags = arguments[2].constant
    else:
        return None
    return flags if isinstance(flags, int) else None


def _looks_in_global_cuda(step: ScriptStep) -> bool:
    """Return whether a path is made of PATH or CUDA_PATH, and of nothing but a toolkit's usual folders."""
    starts_from_variable = PATH_VARIABLE_MARKER in step.hints or FROM_CUDA_PATH in step.hints
    return starts_from_variable and _HINTS_OF_A_GLOBAL_CUDA.issuperset(step.hints)


def _path_components(paths: tuple[str, ...]) -> tuple[str, ...]:
    """Split paths at slashes of either kind, and return each component once, in order.

    A field for `str.format` that could not be filled in becomes `*`.
    """
    paths = tuple(_FORMAT_FIELD.sub("*", path) for path in paths)
    components = (component for path in paths for component in re.split(r"[\\/]+", path))
    return tuple(dict.fromkeys(filter(None, components)))
