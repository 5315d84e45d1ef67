"""Tell which versions of a package the wheel lets its users install, whatever this run is constrained to.

An `Environment` is the wheel with its resolved dependencies. Its `edges` are the requirements on each package, each
with the `parent` that has it. The parent is empty for a requirement that the user gave with --with, and such a one does
not count here.
"""

from packaging.specifiers import SpecifierSet

from cuwheel.deps.environment import Environment


def find_allowed(environment: Environment, package: str) -> SpecifierSet | None:
    """Return what the requirements of the wheel and of its dependencies allow together, or None if there are none."""
    requirements = [edge.requirement for edge in environment.edges.get(package, ()) if edge.parent]
    if not requirements:
        return None
    return SpecifierSet(",".join(str(requirement.specifier) for requirement in requirements if requirement.specifier))
