"""The rule `numpy-abi`: a binary is built for NumPy 1, and the requirements allow NumPy 2.

A binary that is built against NumPy 2 serves both. Which it is shows in the names of the modules that it imports, which
are among its `numpy_texts`. The "baseline" is a simulated import with the newest dependencies, and its `site` holds the
installed binaries. `auto_fixes` are edits that `cuwheel patch` can make.

OLDER_MODULE is what NumPy's import_array() imported before NumPy 1.16, and pybind11 before 2.12. Only import_array()
has the text IMPORT_ARRAY_ERROR, which tells the two apart.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

from collections.abc import Iterator

from cuwheel.analysis import declared_versions
from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.binary import numpy_texts
from cuwheel.catalog.versions import version_tuple
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import Require

_NUMPY = "numpy"
_FIRST_PYTHON_WITH_NUMPY_2 = (3, 9)
_LAST_PYTHON_WITH_NUMPY_1 = (3, 12)
# Samples to try a requirement with, since a specifier cannot be asked whether it allows any 2.x.
_VERSIONS_OF_NUMPY_2 = [f"2.{minor}.{patch}" for minor in range(10) for patch in range(8)]
_LAST_NUMPY_1 = "1.26.4"


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report each such binary of the wheel."""
    python = version_tuple(context.wheel_context.target.python)
    allowed = declared_versions.find_allowed(context.environment, _NUMPY)  # None if nothing requires NumPy
    if python < _FIRST_PYTHON_WITH_NUMPY_2 or context.environment.root.listing.name == _NUMPY:
        return
    if allowed is not None and not any(allowed.filter(_VERSIONS_OF_NUMPY_2)):
        return
    # To cap is to require numpy<2, which must leave a NumPy that can be installed.
    can_cap = python <= _LAST_PYTHON_WITH_NUMPY_1 and (allowed is None or allowed.contains(_LAST_NUMPY_1))
    importance = BinaryImportance(context.baseline)
    for file in context.baseline.site.own:
        texts = set(file.binary.numpy_texts)
        # A binary takes NumPy's C API from one of these two tables of functions.
        uses_c_api = numpy_texts.ARRAY_TABLE in texts or numpy_texts.UFUNC_TABLE in texts
        if not uses_c_api or numpy_texts.PACKAGE_OF_NUMPY_2 in texts:
            continue
        if (
            numpy_texts.MODULE_OF_NUMPY_1 in texts
            or {numpy_texts.OLDER_MODULE, numpy_texts.IMPORT_ARRAY_ERROR} <= texts
        ):
            message = 'With NumPy 2 it fails with "_ARRAY_API not found": it is built against NumPy 1.'
            fix = "build against NumPy 2, which serves NumPy 1 too"
            # A wheel that does not require NumPy may well work without its C API.
            severity = Severity.WARNING if allowed is None else importance.severity(file)
        elif numpy_texts.OLDER_MODULE in texts:
            message = "With NumPy 2 it misreads the sizes of array items: its bindings know only NumPy 1's layout."
            fix = "build with pybind11 2.12 or rust-numpy 0.22, or later"
            severity = Severity.WARNING
        else:
            continue
        caps = []
        if can_cap:
            fix += ", or require numpy<2"
        if can_cap and allowed is not None:
            fix += f" ({PATCH_ADVICE} does)"
            caps.append(Require(_NUMPY, below="2"))
        yield RULE.make_finding(severity, message, fix, binary=file.member, library=_NUMPY, auto_fixes=caps)


RULE = Rule(
    name="numpy-abi",
    summary="A binary is built for NumPy 1, and NumPy 2 is allowed.",
    explanation="""
        With NumPy 2 the import fails with "_ARRAY_API not found". The binary is built against NumPy 1, and the
        requirements allow NumPy 2.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries) or if the wheel does not require NumPy. It is
        also a warning if the binary uses pybind11 before 2.12 or rust-numpy before 0.22, which misread NumPy 2's
        arrays.
    """,
    fix="""
        Build against NumPy 2, which works with NumPy 1 too. Up to Python 3.12, `cuwheel patch` can add `<2` to the
        requirement instead.
    """,
    check_plain_install=check_plain_install,
)
