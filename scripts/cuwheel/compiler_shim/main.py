"""Run one call of a compiler. A plain compile gets aliases for its folders, and goes through ccache if there is one.

An alias is a path that is the same in every build. The aliases are used with no cache too, so that the cache decides
only how soon an object is there, and never what is in it. Any other call, such as a link, is passed on as it is.

A `ShimSetup` is what cuwheel has said of this build. Its `tally_file` gets a line for each compile, which says whether
the cache served it. `fingerprint.take` hashes all that decides what the object holds.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
import zlib
from collections.abc import Mapping
from typing import NoReturn

from cuwheel.compiler_shim import command_line, fingerprint
from cuwheel.compiler_shim.aliases import TEMPORARY_FOLDER, WORKING_FOLDER, PathAliases, open_aliases
from cuwheel.compiler_shim.command_line import SOURCE_FILE_OPTION, CompileCall, CompilerArgument
from cuwheel.compiler_shim.protocol import SHIM_VARIABLE, CompileOutcome, ShimSetup

# Where CMake, meson and autoconf try the compiler out. They read its output closely, and the files' names are random.
_FEATURE_TEST = re.compile(r"/(CMakeTmp|CMakeScratch|CompilerId\w+|meson-private)/|\bconftest\.")
_CCACHE_LOG = f"{TEMPORARY_FOLDER}/ccache-counters"
_SIGNAL_EXIT_CODES = 128  # as a shell reports a signal
_Finished = subprocess.CompletedProcess[bytes]


def main() -> int:
    """Serve the command line `SETUP_FILE COMPILER ARGUMENTS...`, and return the compiler's exit code."""
    setup_file, compiler, *words = sys.argv[1:]
    with open(setup_file, encoding="utf-8") as stream:
        setup = ShimSetup(**json.load(stream))
    os.environ.pop(SHIM_VARIABLE, None)  # nvcc's own calls of the host compiler are part of this one

    try:
        call = command_line.parse_compile_call(compiler, words, os.environ)
    except (OSError, ValueError, RecursionError):
        _record(CompileOutcome.UNCACHEABLE, setup)
        _pass_on(compiler, words)
    sources = call.values_of(SOURCE_FILE_OPTION)
    paths_to_judge = (*sources, "file-in-this-folder")  # the last one stands for the working folder
    if not sources or any(_FEATURE_TEST.search(os.path.abspath(path)) for path in paths_to_judge):
        _pass_on(compiler, words)
    if not call.is_plain_compile:
        _record(CompileOutcome.UNCACHEABLE, setup)
        _pass_on(compiler, words)

    with open_aliases(setup) as aliases:
        finished, outcome = _compile(aliases.apply_to(call), setup)
        _restore_real_paths(finished, call.depfile, aliases)
    if finished.returncode < 0:
        return _SIGNAL_EXIT_CODES - finished.returncode
    if finished.returncode == 0:
        _record(outcome, setup)
    return finished.returncode


def _pass_on(compiler: str, words: list[str]) -> NoReturn:
    os.execv(compiler, [compiler, *words])


def _record(outcome: CompileOutcome, setup: ShimSetup) -> None:
    with open(setup.tally_file, "a", encoding="utf-8") as stream:
        stream.write(f"{outcome.value}\n")


def _compile(call: CompileCall, setup: ShimSetup) -> tuple[_Finished, CompileOutcome]:
    """Make the object, from the cache if possible."""
    env = {name: value for name, value in os.environ.items() if name not in command_line.NVCC_FLAG_VARIABLES}
    env["PWD"] = WORKING_FOLDER  # compilers record this name for the working folder
    env["TMPDIR"] = TEMPORARY_FOLDER
    complete_call = call
    if call.is_nvcc:
        complete_call = _without_process_id(call, setup)

    if setup.ccache:
        with contextlib.suppress(OSError, subprocess.CalledProcessError):  # the compiler will say what is wrong
            key = fingerprint.take(call, setup.toolkit_id, env)
            finished = _run_ccache(complete_call, key, setup, env)
            has_ccache_failed = finished.returncode < 0 or b"ccache: error" in finished.stderr
            if not has_ccache_failed:
                return finished, _read_outcome()
    return _run(complete_call.words, env), CompileOutcome.UNCACHEABLE


def _without_process_id(call: CompileCall, setup: ShimSetup) -> CompileCall:
    """Return nvcc's call with the options that keep its process id out of the object."""
    # The id is in the names of its intermediate files, unless it is to keep them.
    added = [CompilerArgument("--keep"), CompilerArgument(f"--keep-dir={TEMPORARY_FOLDER}")]
    # It is also in the private names of a source that exports nothing. Those must differ between the objects of a link.
    if setup.nvcc_takes_seed and not any("-frandom-seed" in word for word in call.words):
        added.append(CompilerArgument(f"--frandom-seed={_make_seed(call)}"))
    return CompileCall(call.compiler, [*call.arguments, *added])


def _make_seed(call: CompileCall) -> int:
    """Return a checksum of the command line and the source. Two folders may each have a source of the same name."""
    seed = zlib.crc32(os.fsencode(" ".join(call.words_without_outputs)))
    (source,) = call.values_of(SOURCE_FILE_OPTION)
    with contextlib.suppress(OSError), open(source, "rb") as stream:  # nvcc will report a missing file
        seed = zlib.crc32(stream.read(), seed)
    return seed


def _run_ccache(call: CompileCall, key: str, setup: ShimSetup, env: Mapping[str, str]) -> _Finished:
    words = call.words
    if not call.depfile:  # with one, ccache need not run the preprocessor again
        words += ["-MD", "-MF", f"{TEMPORARY_FOLDER}/headers.d"]
    ccache_env = {name: value for name, value in env.items() if not name.startswith("CCACHE_")}
    ccache_env |= {
        "CCACHE_COMPILERCHECK": f"string:{key}",
        "CCACHE_CONFIGPATH": os.devnull,
        "CCACHE_DEPEND": "1",
        "CCACHE_DIR": setup.cache_folder,
        "CCACHE_MAXSIZE": "0",  # cuwheel trims the folder after the build
        "CCACHE_NOINODECACHE": "1",
        # A header's ctime changes whenever uv links it into another environment. An edit shows in its mtime too.
        "CCACHE_SLOPPINESS": "include_file_ctime",
        "CCACHE_STATSLOG": _CCACHE_LOG,
        "CCACHE_TEMPDIR": TEMPORARY_FOLDER,
    }
    return _run([setup.ccache, *words], ccache_env)


def _read_outcome() -> CompileOutcome:
    """Return what ccache has just done, from the names of the counters that it has logged."""
    with contextlib.suppress(FileNotFoundError), open(_CCACHE_LOG, encoding="utf-8", errors="replace") as stream:
        counters = stream.read().splitlines()
        if "direct_cache_hit" in counters or "preprocessed_cache_hit" in counters:
            return CompileOutcome.HIT
        if "cache_miss" in counters:
            return CompileOutcome.MISS
    return CompileOutcome.UNCACHEABLE


def _run(words: list[str], env: Mapping[str, str]) -> _Finished:
    return subprocess.run(words, env=env, capture_output=True, close_fds=False, check=False)  # aliases need descriptors


def _restore_real_paths(finished: _Finished, depfile: str, aliases: PathAliases) -> None:
    """Print the compiler's messages, and rewrite its list of headers, with paths that the user and ninja can open."""
    sys.stdout.buffer.write(aliases.restore(finished.stdout))
    sys.stderr.buffer.write(aliases.restore(finished.stderr))
    if os.path.isfile(depfile):
        with open(depfile, "rb") as reading:
            rule = reading.read()
        with open(depfile, "wb") as writing:
            writing.write(aliases.restore(rule, for_make=True))
