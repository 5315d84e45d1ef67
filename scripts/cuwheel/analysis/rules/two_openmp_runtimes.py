"""The rule `two-openmp-runtimes`: one process uses two copies of LLVM's or Intel's OpenMP runtime.

The second to start ends the process with "OMP: Error #15". Copies of GNU's libgomp tolerate each other.

The "baseline" is a simulated import with the newest dependencies. It has one or more `Process`es, in which a
`LoadedBinary` is a file. Its `site` holds the installed binaries. An "own" binary is one of the wheel's, and its
`member` is its path there.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary
from cuwheel.catalog import platforms
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import LoadedBinary
from cuwheel.loader.scopes import lookup_scope
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity

_FORK = "__kmpc_fork_call"  # starts a parallel region in these runtimes
_GNU_FORK = "GOMP_parallel"  # the same for code from gcc, which these runtimes serve too


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the wheel's own runtime if another is in use beside it. Whether both really start cannot be seen."""
    site = context.baseline.site
    runtimes = {file for file in site.installed if _is_runtime(file, site.is_own(file))}
    if len(runtimes) < 2:
        return
    for process in BinaryImportance(context.baseline).python_processes:
        in_use = list(dict.fromkeys(_find_runtimes_in_use(process, runtimes)))
        own = next((file for file in reversed(in_use) if site.is_own(file)), None)
        other = next((file for file in in_use if file is not own), None)
        if own is None or other is None:
            continue
        holder = "the wheel" if site.is_own(other) else other.package
        message = (
            f"This OpenMP runtime is used beside {other.name} of {holder}."
            ' The second to run a parallel region aborts the process with "OMP: Error #15".'
        )
        fix = f"link {other.name} of {holder} instead, and keep this copy out of the wheel with --exclude"
        yield RULE.make_finding(Severity.WARNING, message, fix, binary=own.member, library=other.name)


def _is_runtime(file: File, is_own: bool) -> bool:
    """Go by the exports. To save time, a dependency's file is searched only if it is named like a runtime."""
    return (is_own or platforms.is_openmp_runtime(file.name)) and file.binary.defines(_FORK)


def _find_runtimes_in_use(process: Process, runtimes: set[File]) -> Iterator[File]:
    """Yield the runtime that each loaded binary's parallel regions go to."""
    for loaded in process.loaded.values():
        if loaded.file in runtimes:
            if not platforms.is_openmp_runtime(loaded.file.name):  # it has the runtime linked in
                yield loaded.file
        elif _has_parallel_regions(loaded.file.binary):
            runtime = next((other.file for other in _searched_by(loaded, process) if other.file in runtimes), None)
            if runtime:
                yield runtime


def _has_parallel_regions(binary: Binary) -> bool:
    # The imports come in groups, whose `text` has one name a line.
    return any(_FORK in group.text or _GNU_FORK in group.text for group in binary.imports)


def _searched_by(loaded: LoadedBinary, process: Process) -> list[LoadedBinary]:
    """Return where a binary's imports come from. On Linux a runtime that is global takes the place of any other."""
    if process.machine.windows:
        return [link.provider for link in process.links.get(loaded.file.path, ()) if link.provider]
    return lookup_scope(loaded, process)


RULE = Rule(
    name="two-openmp-runtimes",
    summary="A process uses two OpenMP runtimes that abort beside each other.",
    explanation="""
        The process aborts with "OMP: Error #15". The wheel has a copy of LLVM's or Intel's OpenMP runtime, and another
        copy is used in the same process. Copies of GNU's libgomp tolerate each other. On Linux, a runtime that was
        opened with `RTLD_GLOBAL` is used by all later libraries, which avoids the clash.
    """,
    severity="A warning.",
    fix="""
        Link the dependency's runtime, and keep your own out of the wheel with auditwheel's or delvewheel's `--exclude`.
    """,
    check_plain_install=check_plain_install,
)
