"""The rule `static-tls`: the wheel's libraries use up, or take much of, glibc's spare room for static TLS.

TLS is thread-local storage. Data of the "initial-exec" model must lie in a block that is laid out when the process
starts, with a little room to spare for all that dlopen loads later.

The "baseline" is a simulated import with the newest dependencies. It has one or more `Process`es, and its `site` holds
the installed binaries. Those in `site.own` are the wheel's. A binary's `tls_size` is the bytes of its thread-local
data. `static_tls` says that its code needs those in the block, and `static_tls_imports` are other files' variables that
it needs there.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.rule import Rule
from cuwheel.catalog.platforms import LARGE_SHARE_OF_STATIC_TLS, SPARE_STATIC_TLS
from cuwheel.loader.process_model import Process
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity, Status, Step
from cuwheel.util.text import list_first_few
from cuwheel.wheel.facts import FACTS_REVISION

_ROUNDING = 128  # glibc rounds the block up, so a little more than the spare room may fit
_ERROR_TEXT = '"cannot allocate memory in static TLS block"'
_FIX = "compile without -ftls-model=initial-exec and that tls_model attribute; for jemalloc, --disable-initial-exec-tls"


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the wheel's library that takes most in a process, if the room runs out or the wheel takes much."""
    site = context.baseline.site
    if not any(file.binary.static_tls or file.binary.static_tls_imports for file in site.own):
        return
    # `revision` is the version of the cache's record of a wheel, and an older record has nothing on TLS.
    if unknown := [name for name, wheel in site.wheels.items() if wheel.revision < FACTS_REVISION]:
        reason = f"an older cuwheel cached {list_first_few(unknown)} without it"
        # The scenarios are the report's list of what was checked and what was skipped.
        context.scenarios.append(Step("static TLS of the dependencies", Status.SKIPPED, reason))

    # Its `severity` is an error if the wheel is useless without a file, and otherwise a warning.
    importance = BinaryImportance(context.baseline)
    for process in importance.python_processes:
        in_static_block = [
            file
            for file in _find_in_static_block(process)
            if importance.is_in_python_process(file) or not site.is_own(file)
        ]
        own = [file for file in in_static_block if site.is_own(file)]
        if not own:
            continue
        largest = max(own, key=lambda file: file.binary.tls_size)
        if _total(in_static_block) > SPARE_STATIC_TLS + _ROUNDING:
            required = [file for file in in_static_block if importance.severity(file) == Severity.ERROR]
            is_certain = largest in required and _total(required) > SPARE_STATIC_TLS + _ROUNDING
            shares = list_first_few([f"{file.name} {file.binary.tls_size}" for file in in_static_block])
            message = f"Loading fails with {_ERROR_TEXT}: glibc has about {SPARE_STATIC_TLS} bytes for {shares}."
            yield RULE.make_finding(
                Severity.ERROR if is_certain else Severity.WARNING, message, _FIX, binary=largest.member
            )
        elif _total(own) > LARGE_SHARE_OF_STATIC_TLS:
            message = (
                f"The wheel takes {_total(own)} of the {SPARE_STATIC_TLS} bytes of static TLS that all packages share."
                f" Beside another such package, loading fails with {_ERROR_TEXT}."
            )
            yield RULE.make_finding(Severity.WARNING, message, _FIX, binary=largest.member)


def _find_in_static_block(process: Process) -> list[File]:
    """Return the loaded libraries whose thread-local data must be static, for their own code or for another's."""
    files = [loaded.file for loaded in process.loaded.values() if loaded.file.binary.tls_size]
    variables = {name for loaded in process.loaded.values() for name in loaded.file.binary.static_tls_imports}
    return [file for file in files if file.binary.static_tls or any(map(file.binary.defines, variables))]


def _total(files: list[File]) -> int:
    return sum(file.binary.tls_size for file in files)


RULE = Rule(
    name="static-tls",
    summary="Libraries take too much of the static TLS block.",
    explanation="""
        The import fails with "cannot allocate memory in static TLS block". Thread-local data that is compiled for the
        initial-exec model must fit into about 1,664 bytes, shared by every library that Python loads. A library that
        Python never opens, such as an allocator for `LD_PRELOAD`, does not count.
    """,
    severity="An error if the import needs more than that, and a warning if the wheel alone takes over 512 bytes.",
    fix="Compile without `-ftls-model=initial-exec`. Configure jemalloc with `--disable-initial-exec-tls`.",
    check_plain_install=check_plain_install,
)
