"""The rule `metadata-differs`: two wheels of one release declare different requirements.

A `WheelListing` holds a wheel's file name, name, version and requirements. A `Finding` is one reported fault.
"""

from collections.abc import Iterator, Sequence

from packaging.utils import canonicalize_name

from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.rule import Rule
from cuwheel.results import Finding, Severity
from cuwheel.util.text import list_first_few
from cuwheel.wheel.listing import WheelListing


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Compare the wheel with its siblings, the other wheels that are checked or published with it."""
    return compare_with_siblings(context.wheel.listing, context.siblings)


def compare_with_siblings(listing: WheelListing, siblings: Sequence[WheelListing]) -> Iterator[Finding]:
    """Report the first sibling wheel that has the same name and version but different requirements."""
    for sibling in siblings:
        if sibling.name != listing.name or sibling.version != listing.version:
            continue
        differences = _normalise_requirements(listing) ^ _normalise_requirements(sibling)
        if differences:
            message = (
                f"{sibling.filename} declares other requirements: {list_first_few(sorted(differences))}."
                " Lock tools read one wheel of a release, so users of the other get the wrong dependencies."
            )
            fix = "declare the same in every wheel, with environment markers"
            yield RULE.make_finding(Severity.WARNING, message, fix)
            return


def _normalise_requirements(listing: WheelListing) -> set[str]:
    """Return a wheel's requirements as text, each with its package's name in canonical form."""
    normalised = set()
    for requirement in listing.requirements:
        after_name = str(requirement).removeprefix(requirement.name)
        normalised.add(canonicalize_name(requirement.name) + after_name)
    return normalised


RULE = Rule(
    name="metadata-differs",
    summary="Wheels of one release declare different requirements.",
    explanation="""
        Wheels of one release declare different requirements. Lock tools read only one wheel of a release, so users of
        the others get the wrong dependencies. `check` compares the wheels that you give it together. Given a
        requirement, it compares one wheel for each platform on the index.
    """,
    severity="A warning.",
    fix="Declare the same requirements in every wheel, with environment markers.",
    check_wheel=check_wheel,
)
