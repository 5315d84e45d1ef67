"""Give a compiler the same names for a build's folders, wherever those lie.

A path gets into an object through `__FILE__`, -g and -lineinfo. The project's folder, the build's temporary one and its
Python environment differ from build to build, so the object would too, and no cache could soundly reuse it.

An alias is a path such as /proc/self/fd/9/project. Descriptor 9 of the compiler's process is open on a temporary
folder of symbolic links. So builds that run at once use the same aliases for different folders, and need no lock.

A `ShimSetup` has the build's real folders, and a `CompileCall` is a parsed command line. NVCC_FOLDER is the folder of
the toolkit that nvcc is run from.
"""

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator

from cuwheel.compiler_shim.command_line import INCLUDE_OPTIONS, SOURCE_FILE_OPTION, CompileCall, CompilerArgument
from cuwheel.compiler_shim.protocol import LINKS_DESCRIPTOR, NVCC_FOLDER, ShimSetup

_ROOT = f"/proc/self/fd/{LINKS_DESCRIPTOR}"
_TEMPORARY_DESCRIPTOR = 8
WORKING_FOLDER = f"{_ROOT}/cwd"
TEMPORARY_FOLDER = f"/proc/self/fd/{_TEMPORARY_DESCRIPTOR}"  # it is new for each call
_ALIAS = re.compile(re.escape(_ROOT) + r"/(?P<name>[\w-]+)")
_PREFIX_MAP = re.compile(r"(?P<before>.*-f\w+-prefix-map=)(?P<folder>/[^=]*)(?P<after>=.*)")
# Folders that only a command line shows, since a build's frontend makes its environment.
_PYTHON_FOLDERS = {
    "site-packages": re.compile(r"/.*/site-packages(?=/|$)"),
    "python": re.compile(r"/.*/include/python3\.\d+\w*(?=/|$)"),
}


class PathAliases:
    """The aliases of one call of a compiler."""

    def __init__(self, links_folder: str, setup: ShimSetup) -> None:
        self._links_folder = links_folder
        self._folder_by_name: dict[str, str] = {}
        self._name_by_folder: dict[str, str] = {}
        self._link("cwd", os.getcwd())  # first, so that a later name for the same folder is preferred
        self._link("build", setup.scratch)
        self._link("project", setup.project)
        if setup.cuda_home:
            self._link("cuda", setup.cuda_home)

    def apply_to(self, call: CompileCall) -> CompileCall:
        """Return the call with aliases for the compiler's inputs. Its outputs and its macros stay as they are."""
        object_folder = os.path.dirname(call.object_file)
        arguments = []
        for option, value in call.arguments:
            if option == "-I" and object_folder and value == object_folder:  # meson names it after the Python
                self._link("objects", os.path.abspath(object_folder))
                arguments.append(CompilerArgument(option, f"{_ROOT}/objects"))
            elif value and option in INCLUDE_OPTIONS and call.is_nvcc:  # nvcc takes a list there
                arguments.append(CompilerArgument(option, ",".join(map(self._alias_of, value.split(",")))))
            elif value and option in (SOURCE_FILE_OPTION, "-ccbin", *INCLUDE_OPTIONS):
                arguments.append(CompilerArgument(option, self._alias_of(value)))
            elif value is None:
                arguments.append(CompilerArgument(self._alias_in_prefix_map(option)))
            else:
                arguments.append(CompilerArgument(option, self._alias_in_prefix_map(value)))
        compiler = call.compiler
        if call.is_nvcc:  # it finds its own headers from the path that it is called by
            compiler = f"{_ROOT}/cuda/{NVCC_FOLDER}/nvcc"
        return CompileCall(compiler, arguments)

    def restore(self, text: bytes, *, for_make: bool = False) -> bytes:
        """Return a compiler's output with the real folders. `for_make` escapes them as a Makefile needs."""

        def real_folder(alias: re.Match[str]) -> str:
            folder = self._folder_by_name.get(alias["name"], alias[0])
            if for_make:
                return re.sub(r"[ #]", r"\\\g<0>", folder).replace("$", "$$")
            return folder

        return os.fsencode(_ALIAS.sub(real_folder, os.fsdecode(text)))

    def _alias_of(self, path: str) -> str:
        """Return a path by way of the deepest folder that has an alias, or as it is."""
        for name, pattern in _PYTHON_FOLDERS.items():
            match = pattern.match(path)
            if match and match[0] not in self._name_by_folder:
                self._link(name, match[0])
        environment, folder_name = os.path.split(path)
        if folder_name == "include" and os.path.isabs(path) and os.path.isfile(f"{environment}/pyvenv.cfg"):
            self._link("environment-include", path)  # setuptools always names it
        parents = [folder for folder in self._name_by_folder if f"{path}/".startswith(f"{folder}/")]
        if not parents:
            return path
        deepest = max(parents, key=len)
        return f"{_ROOT}/{self._name_by_folder[deepest]}{path.removeprefix(deepest)}"

    def _alias_in_prefix_map(self, word: str) -> str:
        """Keep an option such as -ffile-prefix-map=FOLDER=. working, now that the compiler sees an alias."""
        if match := _PREFIX_MAP.fullmatch(word):
            return match["before"] + self._alias_of(match["folder"]) + match["after"]
        return word

    def _link(self, name: str, folder: str) -> None:
        if self._folder_by_name.get(name) == folder:
            return
        if name in self._folder_by_name:
            name += f"-{len(self._folder_by_name)}"
        os.symlink(folder, os.path.join(self._links_folder, name))
        self._folder_by_name[name] = folder
        self._name_by_folder[folder] = name
        self._name_by_folder[os.path.realpath(folder)] = name


@contextlib.contextmanager
def open_aliases(setup: ShimSetup) -> Iterator[PathAliases]:
    """Yield aliases that work in this process, and in each child that inherits its descriptors."""
    with tempfile.TemporaryDirectory(prefix="compile-", dir=setup.scratch) as links_folder:
        os.mkdir(f"{links_folder}/tmp")
        _open_for_children(f"{links_folder}/tmp", _TEMPORARY_DESCRIPTOR)
        _open_for_children(links_folder, LINKS_DESCRIPTOR)
        yield PathAliases(links_folder, setup)


def is_recorded_by_alias(path: str) -> bool:
    """Return whether a compiler records this path by way of an alias."""
    return path.startswith(f"{_ROOT}/") or not os.path.isabs(path)


def _open_for_children(folder: str, descriptor: int) -> None:
    os.dup2(os.open(folder, os.O_RDONLY), descriptor)
    os.set_inheritable(descriptor, True)
