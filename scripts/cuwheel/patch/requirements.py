"""Apply a `Require` fix to a wheel's Requires-Dist lines: add a requirement, or change the bounds of one.

A `Require` asks for `package>=lowest,<below`, optionally under an `extra`. With `widen`, it replaces the declared pins
and lower bounds. A `Target` is the platform and Python for which markers are evaluated.
"""

from packaging.requirements import Requirement
from packaging.specifiers import Specifier, SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.catalog import libraries
from cuwheel.results.fixes import Require
from cuwheel.wheel.target import Target

_UPPER_BOUND_OPERATORS = ("<", "<=")
_LOWER_BOUND_OPERATORS = (">=", ">")
_OPERATORS_THAT_IMPLY_A_LOWER_BOUND = (*_LOWER_BOUND_OPERATORS, "==", "~=")


def apply_fix(lines: tuple[str, ...], fix: Require, target: Target, extras: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Return the lines with the fix applied to each line that names its package and whose marker holds on `target`.

    Markers are evaluated with `extras`. If there is no such line, one is added. A line whose bounds need no change
    keeps its spelling.
    """
    new_lines = []
    is_declared = False
    for line in lines:
        requirement = Requirement(line)
        holds = bool(target.active_requirements([requirement], (*extras, fix.extra)))
        if holds and canonicalize_name(requirement.name) == fix.package:
            is_declared = True
            new_lines.append(_with_new_bounds(line, fix))
        else:
            new_lines.append(line)
    if not is_declared:
        new_lines.append(_make_line(fix, target))
    return tuple(new_lines)


def _make_line(fix: Require, target: Target) -> str:
    """Return a new requirement. Its marker lets every platform's wheel declare the same, which lock tools rely on."""
    sys_platform = "win32" if target.windows else "linux"
    marker = f'sys_platform == "{sys_platform}"'
    if fix.extra:
        marker += f' and extra == "{fix.extra}"'
    return f"{fix.package}{_apply_bounds(SpecifierSet(), fix)}; {marker}"


def _with_new_bounds(line: str, fix: Require) -> str:
    requirement = Requirement(line)
    if requirement.url:
        return line
    specifier = _apply_bounds(requirement.specifier, fix)
    if specifier == requirement.specifier:
        return line
    requirement.specifier = specifier
    return str(requirement)


def _apply_bounds(declared: SpecifierSet, fix: Require) -> SpecifierSet:
    """Return the declared version clauses together with the fix's bounds."""
    clauses = list(declared)
    if fix.widen:
        clauses = _drop_pins_and_lower_bounds(clauses, fix)
    lower_bounds = [
        Version(clause.version.removesuffix(".*"))
        for clause in clauses
        if clause.operator in _OPERATORS_THAT_IMPLY_A_LOWER_BOUND
    ]
    if fix.lowest and all(bound < Version(fix.lowest) for bound in lower_bounds):
        clauses = [clause for clause in clauses if clause.operator not in _LOWER_BOUND_OPERATORS]
        clauses.append(Specifier(f">={fix.lowest}"))
    if fix.below:
        clauses.append(Specifier(f"<{fix.below}"))
    return SpecifierSet(",".join(str(clause) for clause in clauses))


def _drop_pins_and_lower_bounds(clauses: list[Specifier], fix: Require) -> list[Specifier]:
    """Keep only the upper bounds and the exclusions, and keep the range below the next major version."""
    kept = [clause for clause in clauses if clause.operator in (*_UPPER_BOUND_OPERATORS, "!=")]
    has_upper_bound = any(clause.operator in _UPPER_BOUND_OPERATORS for clause in kept)
    name_fixes_the_major = bool(libraries.labelled_major(fix.package))  # as nvidia-cublas-cu12 does
    if not has_upper_bound and not name_fixes_the_major:
        kept.append(Specifier(f"<{Version(fix.lowest).major + 1}"))
    return kept
