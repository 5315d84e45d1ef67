"""The rule `moved-into-libc`: a binary calls a function of librt, libdl or libpthread, and does not link that library.

glibc 2.34 moved those functions into libc, so the fault shows only on older systems, such as RHEL 8 and Ubuntu 20.04.

The "baseline" is a simulated import with the newest dependencies, and its `site` holds the installed binaries. A
`LoadedBinary` is a file in one of its processes. `auto_fixes` are edits that `cuwheel patch` can make. An "own" binary
is one of the wheel's, and its `member` is its path there. A "need" is a library that a binary links.

An "attempt" is one load in the simulation, and the relevant ones leave out builds that the package would not pick.
`BinaryImportance` gives the severity of a fault in a binary. "Plain install" means that the check is not run for each
extra.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import PATCH_ADVICE, load_chain_to, nearest_own_binary
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary
from cuwheel.catalog import glibc_parts, platforms
from cuwheel.loader.process_model import Process
from cuwheel.loader.records import LoadedBinary
from cuwheel.loader.scopes import lookup_scope
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AddNeed
from cuwheel.util.text import list_first_few


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each of the wheel's binaries that lacks such a need, or that loads a dependency's binary which does."""
    promised = [platforms.promised_glibc(tag) or () for tag in context.wheel_context.wheel.listing.platforms]
    if context.wheel_context.target.windows or min(promised) >= glibc_parts.MERGED_IN:
        return
    importance = BinaryImportance(context.baseline)
    seen: set[File] = set()
    for process in dict.fromkeys(attempt.process for attempt in context.baseline.relevant_attempts):
        for loaded in process.loaded.values():
            if loaded.file not in seen:
                seen.add(loaded.file)
                yield from _check_binary(loaded, process, importance)


def _check_binary(loaded: LoadedBinary, process: Process, importance: BinaryImportance) -> Iterator[Finding]:
    own_binary = nearest_own_binary(loaded, process.site)
    if own_binary is None:
        return
    for library, functions in _find_unlinked_functions(loaded.file.binary).items():
        # The binaries in which ld.so would look up this one's symbols.
        scope = [other.file.binary for other in lookup_scope(loaded, process)]
        # If any of these needs glibc 2.34, the load cannot work on an older one anyway.
        if any(map(_needs_merged_glibc, scope)) or any(_supplies(binary, library, functions[0]) for binary in scope):
            continue
        message = f"Before glibc 2.34, as on RHEL 8, it does not load: undefined symbol {list_first_few(functions)}."
        severity = importance.severity(own_binary)
        # `chain[0]` started the load. Unless it is a program, the process is Python, which has this library already.
        if library in glibc_parts.LOADED_BY_PYTHON and not loaded.chain[0].file.binary.executable:
            if own_binary is not loaded.file or own_binary.is_extension_module:  # nothing but Python loads that
                continue
            message = f"Before glibc 2.34, it loads only in a process that has {library} already, as Python does."
            severity = Severity.NOTE
        elif own_binary is not loaded.file:  # something else in the user's process may well have loaded it
            severity = Severity.WARNING
        flag = library.partition(".")[0].replace("lib", "-l", 1)
        yield RULE.make_finding(
            severity,
            message,
            fix=f"{PATCH_ADVICE}, which adds a link to {library}, or link with {flag}",
            binary=own_binary.member,
            library=library,
            chain=load_chain_to(loaded, process.site),
            auto_fixes=[AddNeed(own_binary.member, library)],
        )


def _find_unlinked_functions(binary: Binary) -> dict[str, list[str]]:
    """Return the moved functions that a binary imports with no version, by the library that it does not link."""
    unversioned = (group.names for group in binary.imports if not group.library and not group.weak)
    found = glibc_parts.find_functions(frozenset().union(*unversioned))
    return {library: functions for library, functions in found.items() if library not in binary.needs}


def _needs_merged_glibc(binary: Binary) -> bool:
    versions = [need.version for need in binary.version_needs if need.version.startswith("GLIBC_")]
    return any((platforms.glibc_for(version) or ()) >= glibc_parts.MERGED_IN for version in versions)


def _supplies(binary: Binary, library: str, function: str) -> bool:
    """Return whether a binary defines the function, or links the library, directly or through a system library."""
    return any(library in glibc_parts.brought_by(need) for need in binary.needs) or binary.defines(function)


RULE = Rule(
    name="moved-into-libc",
    summary="A binary does not link librt, libdl or libpthread, which it needs before glibc 2.34.",
    explanation="""
        The import fails with "undefined symbol" before glibc 2.34, as on RHEL 8 and Ubuntu 20.04. A binary calls a
        function such as `shm_open` without linking librt. glibc 2.34 moved the functions of librt, libdl, libpthread
        and libutil into libc, so the mistake does not show on a newer build machine.
    """,
    severity="""
        For librt it is an error, or a warning in an [optional binary](#optional-binaries) or a dependency's library.
        Python itself loads the other three, so they are a note in a plain library, and are not reported in an extension
        module.
    """,
    fix="Link with `-lrt`, `-ldl` or `-lpthread`. `cuwheel patch` adds the link.",
    check_plain_install=check_plain_install,
)
