"""Decide how a command's compiles are cached, install ccache for that, and count what it has served.

The compiler shim is the package `compiler_shim`. It stands in for each compiler, hides the build's folders from it, and
calls ccache. A `Job` is the build of one wheel, and the `WheelStore` gives the cache's folder and an HTTP client.

`FixedPathFolders` makes folders of scripts that have the same path in every build. The shim notes in a tally file how
each compile was served. A `Step` is one line of the command's report.
"""

import contextlib
import logging
import os
import sys
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.build import compiler_scripts, users_cache
from cuwheel.build.job import Job
from cuwheel.build.options import CompilerCacheOptions
from cuwheel.build.workspace import FixedPathFolders
from cuwheel.catalog.tables import load_table
from cuwheel.compiler_shim.protocol import CompileOutcome, ShimSetup
from cuwheel.deps.store import WheelStore
from cuwheel.errors import CuwheelError, MachineError
from cuwheel.host import conda_prefixes, toolkit_variables
from cuwheel.remote.conda import subdir_of
from cuwheel.results import CompilerCacheUse, Status, Step
from cuwheel.storage import compiled_objects
from cuwheel.storage.cache_contents import CACHE_TAG
from cuwheel.util import process
from cuwheel.util.sizes import parse_size
from cuwheel.util.text import count_with_noun
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)
STEP = "ccache"
_CACHE_TAG_TEXT = "Signature: 8a477f597d28d172789f06886806bc55\n"  # by which backup programs know a cache


@dataclass
class CompilerCache:
    """The compiler cache of one command, which the builds for all its Pythons share."""

    why_unused: str = ""  # why cuwheel's ccache is not used
    uses_shim: bool = False
    users_program: str = ""  # the user's own ccache or sccache
    ccache: str = ""
    folder: str = ""  # where ccache keeps the objects
    max_bytes: int | None = None  # what that folder is trimmed to afterwards
    started: float = field(default_factory=time.time)
    outcomes: Counter[CompileOutcome] = field(default_factory=Counter)  # of the builds that have ended

    @contextlib.contextmanager
    def attached(self, env: Mapping[str, str], job: Job, folders: FixedPathFolders) -> Iterator[dict[str, str]]:
        """Yield a build's environment, with the cache before its compilers. Afterwards its compiles are counted."""
        cuda_home = env["CUDA_HOME"] if job.toolkit else ""
        if self.users_program:
            nvcc = toolkit_variables.nvcc_path(Path(cuda_home)) if cuda_home else None
            yield users_cache.launcher_variables(self.users_program, nvcc) | dict(env)
            return
        if not self.uses_shim:
            yield dict(env)
            return
        tally_file = folders.scratch / "compiles"
        tally_file.touch()
        setup = ShimSetup(
            project=str(job.project),
            scratch=str(folders.scratch),
            cuda_home=cuda_home,
            toolkit_id=Path(job.toolkit.root).name if job.toolkit else "",  # the name has a hash of its packages
            nvcc_takes_seed=job.toolkit is not None and _nvcc_takes_seed(Path(job.toolkit.root)),
            tally_file=str(tally_file),
            ccache=self.ccache,
            cache_folder=self.folder,
        )
        try:
            yield compiler_scripts.put_shim_in_place(env, setup, folders)
        finally:
            self.outcomes.update(map(CompileOutcome, tally_file.read_text("utf-8").split()))

    def advise_on_timeout(self) -> str:
        """Return what the user can do about a build that was stopped at its time limit."""
        if self._is_too_small():
            return "raise compiler-cache-size and run it again; the cache is too small to keep all that it has compiled"
        if self.ccache and self.outcomes[CompileOutcome.MISS]:
            return "run it again, and it carries on from what it has compiled"
        shorten = "allow it more time, or compile for fewer architectures or Pythons"
        if self.ccache:
            return f"{shorten}; it has added nothing to the compiler cache, so another run would get no further"
        return f"{shorten}; cuwheel has kept nothing that it compiled, as {self.why_unused}"

    def report(self) -> tuple[Step, CompilerCacheUse | None]:
        """Return the report's step, and the counts if the cache was in use."""
        if self.why_unused:
            return Step(STEP, Status.SKIPPED, self.why_unused), None
        use = CompilerCacheUse(
            hits=self.outcomes[CompileOutcome.HIT],
            misses=self.outcomes[CompileOutcome.MISS],
            uncacheable=self.outcomes[CompileOutcome.UNCACHEABLE],
        )
        if not self.outcomes:
            return Step(STEP, Status.SKIPPED, "no compile of C, C++ or CUDA was seen to finish"), use
        reason = f"{count_with_noun(use.hits, 'hit')}, {count_with_noun(use.misses, 'miss')}"
        if use.uncacheable:
            reason += f", {use.uncacheable} that cannot be cached"
        return Step(STEP, reason=reason), use

    def _is_too_small(self) -> bool:
        """Return whether trimming will remove objects of this very command."""
        if self.max_bytes is None:
            return False
        return compiled_objects.count_bytes_used(Path(self.folder), since=self.started) > self.max_bytes


def set_up(options: CompilerCacheOptions, store: WheelStore, held: contextlib.ExitStack) -> CompilerCache:
    """Return the cache to build with, which may be none.

    Pruning leaves ccache installed until `held` is closed, and the cache is then trimmed to its size.
    """
    can_use_shim = sys.platform != "win32" and os.path.isdir("/proc/self/fd") and not options.keep_paths
    if options.no_compiler_cache:
        return CompilerCache(why_unused="--no-compiler-cache was given", uses_shim=can_use_shim)
    if program := users_cache.find_program(os.environ):
        return CompilerCache(why_unused=f"your own {program} is used instead", users_program=program)
    if options.keep_paths:
        return CompilerCache(why_unused="--keep-paths was given")
    if not can_use_shim:
        return CompilerCache(why_unused="cuwheel's compiler cache needs Linux, with /proc")
    try:
        ccache = _install_ccache(store, held)
        folder = _make_cache_folder(store.cache.root)
    except (CuwheelError, OSError) as error:
        return CompilerCache(why_unused=f"ccache cannot be had: {error}", uses_shim=True)
    max_bytes = parse_size(options.compiler_cache_size, "compiler-cache-size")
    if max_bytes is not None:
        held.callback(_trim, folder, max_bytes=max_bytes)
    return CompilerCache(uses_shim=True, ccache=str(ccache), folder=str(folder), max_bytes=max_bytes)


def _nvcc_takes_seed(toolkit_root: Path) -> bool:
    nvcc = toolkit_variables.nvcc_path(toolkit_root)
    return nvcc.exists() and "--frandom-seed" in process.run([nvcc, "--help"], logged=False).output


def _trim(folder: Path, *, max_bytes: int) -> None:
    with contextlib.suppress(OSError):  # a finished build must not fail over another user's file
        compiled_objects.trim_to_size(folder, max_bytes=max_bytes)


def _install_ccache(store: WheelStore, held: contextlib.ExitStack) -> Path:
    """Return conda-forge's ccache, once it is seen to run here.

    Raise MachineError, the error for a broken tool, if its trial run fails.
    """
    log.info("setting up ccache")
    lock = load_table("ccache")
    if packages := lock["packages"].get(subdir_of(Target.from_options())):
        installing = conda_prefixes.unpack_and_hold("ccache", packages, store.options, store.client)
    else:
        installing = conda_prefixes.install_and_hold([lock["spec"]], store.options)
    ccache = held.enter_context(installing) / "bin" / "ccache"
    trial = process.run([ccache, "--version"], logged=False)
    if trial.code:
        raise MachineError(f"it {trial.ending}: {trial.tail(lines=1)}")
    return ccache


def _make_cache_folder(cache_root: Path) -> Path:
    folder = cache_root / compiled_objects.FOLDER_NAME
    folder.mkdir(parents=True, exist_ok=True)
    (folder / CACHE_TAG).write_text(_CACHE_TAG_TEXT, "utf-8")
    return folder
