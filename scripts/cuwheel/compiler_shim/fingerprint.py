"""Hash all that decides what object a compile gives, for ccache to add to its key.

ccache's own key would let a stale object through. It asks nvcc to preprocess for one GPU only, so it sees neither the
host's code nor another GPU's. It trusts a list of headers from an earlier compile, which a new header may have come to
shadow, and -MMD leaves the system's headers out of that list. And it knows a compiler by a file that may be a script.

`toolkit_id` is the name of the toolkit's folder, which holds a hash of its packages.
"""

import hashlib
import os
import re
import shutil
import subprocess
from collections.abc import Iterator, Mapping

from cuwheel.compiler_shim.aliases import TEMPORARY_FOLDER, is_recorded_by_alias
from cuwheel.compiler_shim.command_line import CompileCall

# nvcc.profile adds these variables to the command lines of the tools that nvcc runs.
_NVCC_VARIABLES = ("INCLUDES", "SYSTEM_INCLUDES", "CUDAFE_FLAGS", "PTXAS_FLAGS", "OCG_FLAGS", "NVVM_FLAGS")
_LINE_INFORMATION = re.compile(r"-lineinfo|-generate-line-info|-device-debug")
_MAKE_WORD = re.compile(r"(?:\\.|[^\s\\])+")  # a backslash before a line's end matches neither


def take(call: CompileCall, toolkit_id: str, env: Mapping[str, str]) -> str:
    """Return the hash. Raise OSError or CalledProcessError if the compile's inputs cannot be listed or read."""
    hasher = hashlib.sha256()
    for ingredient in _list_ingredients(call, toolkit_id, env):
        hasher.update(hashlib.sha256(ingredient).digest())
    return hasher.hexdigest()


def _list_ingredients(call: CompileCall, toolkit_id: str, env: Mapping[str, str]) -> Iterator[bytes]:
    yield from map(os.fsencode, call.words_without_outputs)
    if call.is_nvcc:
        yield toolkit_id.encode()
        yield from (os.fsencode(env.get(name, "")) for name in _NVCC_VARIABLES)
    for compiler in _find_host_compilers(call, env):
        yield _describe_host_compiler(compiler, env)
    has_line_information = call.is_nvcc and any(map(_LINE_INFORMATION.search, call.words))
    for path in _list_input_files(call, env):
        yield os.fsencode(path)
        # ptxas records the date of each file that it can find. It cannot find one that is named by an alias, a path
        # that stands for one of the build's folders and is the same in every build.
        if has_line_information and not is_recorded_by_alias(path):
            yield str(os.stat(path).st_mtime).encode()
        with open(path, "rb") as stream:
            yield stream.read()


def _find_host_compilers(call: CompileCall, env: Mapping[str, str]) -> Iterator[str]:
    """Yield the compiler of the call, or each that nvcc may hand the host's code to."""
    if not call.is_nvcc:
        yield call.compiler
        return
    for name in call.values_of("-ccbin") or [env.get("NVCC_CCBIN", ""), "gcc"]:  # an old nvcc ignores the variable
        if "/" in name and os.path.isdir(name):
            yield os.path.join(name, "gcc")
        elif program := shutil.which(name):
            yield os.path.abspath(program)


def _describe_host_compiler(compiler: str, env: Mapping[str, str]) -> bytes:
    """Return what it prints as it compiles nothing: its checksum, its assembler, and any flags that a script adds."""
    command = [compiler, "-v", "-c", "-x", "c++", os.devnull, "-o", f"{TEMPORARY_FOLDER}/empty.o"]
    command.append("-save-temps=obj")  # or it would print random names for its temporary files
    env = {**env, "LC_ALL": "C", "LIBRARY_PATH": ""}  # that path is printed too, and matters only to the linker
    return subprocess.run(command, env=env, capture_output=True, close_fds=False, check=False).stderr


def _list_input_files(call: CompileCall, env: Mapping[str, str]) -> list[str]:
    """Return the source and every header that it includes now. nvcc lists those of the host and of each GPU."""
    command = [*call.words_without_outputs, "-M"]
    rule = subprocess.run(command, env=env, capture_output=True, close_fds=False, check=True).stdout
    _target, _, prerequisites = os.fsdecode(rule).partition(": ")
    return [re.sub(r"\\([ #])", r"\1", word).replace("$$", "$") for word in _MAKE_WORD.findall(prerequisites)]
