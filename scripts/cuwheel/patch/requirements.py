"""Carry out a `Require` on a wheel's declared requirements."""

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.catalog import libraries
from cuwheel.results.fixes import Require
from cuwheel.wheel.target import Target


def applied(lines: tuple[str, ...], require: Require, target: Target, chosen: tuple[str, ...] = ()) -> tuple[str, ...]:
    """Tighten the lines that name the package for this install, or add one. `chosen` are the extras in force."""
    requirements = [Requirement(line) for line in lines]
    active = target.active(requirements, (*chosen, require.extra))
    mine = [
        at
        for at, r in enumerate(requirements)
        if canonicalize_name(r.name) == require.package and any(r is one for one in active)
    ]
    if not mine:
        # The marker lets every platform's wheel declare the same, which lock tools rely on.
        system = "win32" if target.windows else "linux"
        marker = f'sys_platform == "{system}"' + (f' and extra == "{require.extra}"' if require.extra else "")
        return (*lines, f"{require.package}{_bounded(SpecifierSet(), require)}; {marker}")
    edited = list(lines)
    for at in mine:
        requirement = requirements[at]
        if not requirement.url and (bounded := _bounded(requirement.specifier, require)) != requirement.specifier:
            requirement.specifier = bounded
            edited[at] = str(requirement)
    return tuple(edited)


def _bounded(declared: SpecifierSet, require: Require) -> SpecifierSet:
    clauses = list(declared)
    if require.widen:
        clauses = [clause for clause in clauses if clause.operator in ("<", "<=", "!=")]
        if not libraries.labelled_major(require.package) and not any(clause.operator != "!=" for clause in clauses):
            clauses += SpecifierSet(f"<{Version(require.lowest).major + 1}")
    floors = [
        Version(clause.version.removesuffix(".*")) for clause in clauses if clause.operator in (">=", ">", "==", "~=")
    ]
    if require.lowest and not any(floor >= Version(require.lowest) for floor in floors):
        clauses = [
            *(clause for clause in clauses if clause.operator not in (">=", ">")),
            *SpecifierSet(f">={require.lowest}"),
        ]
    if require.below:
        clauses += SpecifierSet(f"<{require.below}")
    return SpecifierSet(",".join(map(str, clauses)))
