"""The rule `links-libpython`: a library needs libpython, which a statically linked Python neither loads nor has.

The interpreter already defines every symbol of Python's API, so the need can simply go. A copy of libpython in the
wheel would be a second interpreter.

The "baseline" is a simulated import with the newest dependencies, and its `site` holds the installed binaries. A
`LoadFailure` is a load that fails in it. `auto_fixes` are edits that `cuwheel patch` can make. The "plain install" is
the wheel with only the extras that the user named. A binary's `needs` are the libraries that it links, and its `member`
is its path in the wheel.

A binary is "optional" if the package can be imported and used without it.
"""

import posixpath
import re
from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import PATCH_ADVICE, describe_failure
from cuwheel.analysis.rule import Rule
from cuwheel.loader.scopes import dependency_closure
from cuwheel.loader.simulation import LoadFailure, LoadSimulation
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import DropNeed

_LIBPYTHON = re.compile(r"libpython3(\.\d+[a-z]*)?(-[0-9a-f]{8})?\.so[\d.]*")
_UNLINK = "link CMake's Python::Module and not Python::Python, and leave out -lpython"


def is_libpython(name: str) -> bool:
    """Return whether a needed name or path is that of CPython's shared library, even as auditwheel renames it."""
    return _LIBPYTHON.fullmatch(posixpath.basename(name)) is not None


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each binary of the wheel that needs libpython."""
    site = context.baseline.site
    # This grades a binary that does not load: an error if the wheel is then useless, and otherwise a warning.
    importance = BinaryImportance(context.baseline)
    for file in site.own:
        for name in filter(is_libpython, file.binary.needs):
            is_bundled = bool(site.files_named(posixpath.basename(name)))
            if not _may_embed_python(file, context.baseline, importance):
                yield _report_library(file, name, is_bundled, importance.severity(file))
            elif not is_bundled:
                message = f"It does not start where Python is statically linked: {name} is not found."
                fix = "open libpython at run time, by the path that sysconfig gives, if this is to embed Python"
                yield RULE.make_finding(Severity.WARNING, message, fix, binary=file.member, library=name)


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a dependency's binary that needs libpython."""
    importer = failure.fault.importer
    site = context.baseline.site
    if importer and is_libpython(failure.fault.library) and not site.is_own(importer.file):
        message = f"Where Python is statically linked, {describe_failure(failure)}."
        fix = f"require a version of {importer.file.package} that does not link libpython"
        # A failure is `required` unless it may be an optional feature's. With no severity given, it decides that too.
        yield RULE.report_failure(failure, site, message, fix, severity=None if failure.required else Severity.NOTE)


def _report_library(file: File, name: str, is_bundled: bool, severity: Severity) -> Finding:
    message = f"Where Python is statically linked, as uv's and conda's are, it does not load: {name} is not found."
    if is_bundled:
        message = f"It loads {name}, a second copy of the interpreter, whose state is never set up."
        severity = Severity.WARNING
    fix = f"{PATCH_ADVICE}, which removes the link, or {_UNLINK}"
    return RULE.make_finding(
        severity, message, fix, binary=file.member, library=name, auto_fixes=[DropNeed(file.member, name)]
    )


def _may_embed_python(file: File, simulation: LoadSimulation, importance: BinaryImportance) -> bool:
    """Return whether a binary may be loaded outside Python, where it does need libpython."""
    # An attempt is one simulated load of a `target`. Look for a program that needs the file, directly or not.
    for attempt in simulation.attempts:
        if attempt.target and attempt.target.binary.executable and attempt.target.path in attempt.process.loaded:
            program = attempt.process.loaded[attempt.target.path]
            if any(loaded.file is file for loaded in dependency_closure(program, attempt.process)):
                return True
    if file.is_extension_module:
        return False
    # A group's `text` holds the names of its symbols, one on each line.
    starts_python = any("Py_Initialize" in group.text for group in file.binary.imports)
    return starts_python and not importance.is_in_python_process(file)


RULE = Rule(
    name="links-libpython",
    summary="A library needs libpython, which many Pythons lack.",
    explanation="""
        The import fails with a statically linked Python, such as uv's or conda's, because a library links
        `libpython3.X.so` and that is not found. An extension does not need that link, since the interpreter already
        defines Python's symbols.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries) or one that embeds Python. It is also a
        warning if the wheel has its own copy of libpython, which loads a second interpreter.
    """,
    fix="""
        In CMake, link `Python::Module` instead of `Python::Python`. `cuwheel patch` removes the link, unless the binary
        embeds Python.
    """,
    check_failure=check_failure,
    check_plain_install=check_plain_install,
)
