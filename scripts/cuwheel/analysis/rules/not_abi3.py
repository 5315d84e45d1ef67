"""The rule `not-abi3`: a wheel is tagged for the stable ABI, and a binary imports more of CPython than that promises.

A Python is given by its minor version: 12 for 3.12. The "baseline" is a simulated import with the newest dependencies,
and its `site` holds the installed binaries. Those in `site.own` are the wheel's, and a `member` is a path in the wheel.
The "admitted" Pythons are those that both the wheel's tag and its Requires-Python allow.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

import re
from collections.abc import Iterator

from cuwheel.analysis import python_symbols
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.rule import Rule
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.catalog import python_abi
from cuwheel.loader.site import File
from cuwheel.results import Finding, Severity
from cuwheel.util.text import list_first_few
from cuwheel.wheel.target import allows_python

_ONE_PYTHON_IN_PATH = re.compile(r"(cpython-|cp|py|python)3[._]?\d{1,2}(?!\d)")  # then only that Python loads it
_FAR_FUTURE = 99  # a minor version that ends the list of Pythons where Requires-Python has no upper bound
_FIX_FOR_UNSTABLE = "compile with Py_LIMITED_API and use only what it declares, or drop abi3 and build for each Python"


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each binary with such imports. It is an error only if a Python that can install the wheel lacks one."""
    listing = context.environment.root.listing
    oldest = python_symbols.oldest_abi3_minor(listing.filename)
    if oldest is None:
        return
    admitted = [minor for minor in range(oldest, _FAR_FUTURE) if allows_python(listing.requires_python, f"3.{minor}")]
    # Its `severity` is an error if the wheel is useless without a file, and otherwise a warning.
    importance = BinaryImportance(context.baseline)
    for file in context.baseline.site.own:
        if not file.binary.executable and not _ONE_PYTHON_IN_PATH.search(file.member):
            yield from _check_binary(file, admitted, importance)


def _check_binary(file: File, admitted: list[int], importance: BinaryImportance) -> Iterator[Finding]:
    lacking = {
        name: _find_lacking_pythons(name, file.binary, admitted) for name in python_symbols.list_imports(file.binary)
    }
    lacking = {name: minors for name, minors in lacking.items() if minors}
    unstable = python_symbols.list_unstable_imports(file.binary)
    if lacking:
        minors = sorted({minor for minors in lacking.values() for minor in minors})
        symbols = list_first_few(list(lacking))
        pythons = ", ".join(f"3.{minor}" for minor in minors)
        message = f"With Python {pythons}, which the tag allows, it does not load: undefined symbol {symbols}."
        fix = _FIX_FOR_UNSTABLE
        if not unstable:
            first = max(python_abi.joined_stable_abi(name) or 0 for name in lacking)
            fix = f"tag the wheel cp3{first}-abi3, or compile with the Py_LIMITED_API of its tag"
        yield RULE.make_finding(importance.severity(file), message, fix, binary=file.member)
    elif unstable and max(admitted, default=0) > max(python_abi.known_minors()):
        # Every known Python has the symbols, but the wheel also admits later ones.
        message = f"It imports {list_first_few(unstable)} from outside the stable ABI, which a later Python may drop."
        severity = Severity.WARNING if importance.is_in_python_process(file) else Severity.NOTE
        yield RULE.make_finding(severity, message, _FIX_FOR_UNSTABLE, binary=file.member)


def _find_lacking_pythons(symbol: str, binary: Binary, admitted: list[int]) -> list[int]:
    known = [minor for minor in admitted if minor in python_abi.known_minors()]
    if binary.format == BinaryFormat.PE:  # python3.dll exports the stable ABI and little else
        return [minor for minor in known if minor < (python_abi.joined_stable_abi(symbol) or 0)]
    return [minor for minor in known if minor not in (python_abi.exporting_minors(symbol) or ())]


RULE = Rule(
    name="not-abi3",
    summary="A wheel for the stable ABI imports other symbols of CPython.",
    explanation="""
        The wheel is tagged `abi3`, but a binary imports a CPython symbol that is outside the stable ABI of that tag. A
        Python that lacks the symbol fails with "undefined symbol". A binary that relies only on the layout of Python's
        structures is not detected.
    """,
    severity="""
        An error if a Python from 3.9 to 3.15 that the tag and `Requires-Python` allow lacks the symbol, or a warning in
        an [optional binary](#optional-binaries). If they all have it, it is a warning, since a later Python may drop
        it.
    """,
    fix="Compile with `Py_LIMITED_API`, raise the tag, or drop `abi3` and build for each Python.",
    check_plain_install=check_plain_install,
)
