"""The rule `mixed-cuda-majors`: the binaries need one CUDA major, but the wheel's name or a dependency has another.

A "major" is the first number of a CUDA release: 12 for 12.4. The rule `loose-bound` reports under this name too, when
an older version of a dependency brings the other major.

The "baseline" is a simulated import with the newest dependencies. In it, a "link" joins a binary (the "importer") to
the library that was loaded for it (the "provider").

A `site` holds the installed binaries, and its "own" binaries are the wheel's. A `LoadFailure` is a load that fails in
the simulation, and its `fault` is the cause. A library's `majors` are those in which it has that file name.

A binary is "optional" if the package can be imported and used without it.

A wheel's `listing` has its name, version, requirements and file names. `variants` deals with the builds of one library
for several CUDA or torch versions.
"""

from collections.abc import Iterator

from cuwheel.analysis import cuda_majors
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.analysis.messages import describe_failure, load_chain_of_link, owning_package_label
from cuwheel.analysis.other_copies import find_copy_of_other_major, is_library_absent
from cuwheel.analysis.rule import Rule
from cuwheel.catalog import libraries
from cuwheel.loader import variants
from cuwheel.loader.simulation import LoadFailure
from cuwheel.results import Finding, Severity


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each library that links another major than the wheel's name or version says, as in `demo-cu12`."""
    listing = context.wheel.listing
    named_major = libraries.labelled_major(listing.name) or libraries.labelled_major(listing.version.local or "")
    if not named_major:
        return
    # Each group is the builds of one library for several CUDA versions. A forwarder is a library that offers nothing of
    # its own, and only leads to another.
    for builds in variants.group_by_family(variants.without_forwarders(context.site.own)):
        majors_of_each = [cuda_majors.linked_majors(file.binary) for file in builds]
        if all(majors and named_major not in majors for majors in majors_of_each):
            linked_major = min(majors_of_each[0])
            message = f"The wheel's name says CUDA {named_major}, and this binary is linked with CUDA {linked_major}."
            yield RULE.make_finding(
                Severity.ERROR, message, fix="correct the name or the build", binary=builds[0].member
            )


def check_failure(context: EnvironmentContext, failure: LoadFailure) -> Iterator[Finding]:
    """Report a CUDA library that is absent because the dependencies give another major of it."""
    site = context.baseline.site
    if not is_library_absent(failure.fault):
        return
    other_copy = find_copy_of_other_major(failure.fault, site)
    if other_copy is None:
        return
    wanted = libraries.identify(failure.fault.library)
    assert wanted is not None
    wanted_majors = "/".join(map(str, sorted(wanted.majors)))
    given_major = cuda_majors.major_of_nvidia_library(other_copy, site)
    message = (
        f"{describe_failure(failure)}. That is CUDA {wanted_majors}'s, and the dependencies give CUDA {given_major}:"
        f" {owning_package_label(other_copy, site)} has {other_copy.name}."
    )
    fix = f"limit the dependencies to their releases for CUDA {wanted_majors}, or build for CUDA {given_major}"
    yield RULE.report_failure(failure, site, message, fix)


def check_environment(context: EnvironmentContext) -> Iterator[Finding]:
    """Report a library of the wrong major that loads anyway, because several majors use the same SONAME."""
    site = context.baseline.site
    for link in context.baseline.all_links:
        importer = link.importer.file
        if link.provider is None or not site.is_own(importer) or site.is_own(link.provider.file):
            continue
        linked_majors = cuda_majors.linked_majors(importer.binary)
        given_major = cuda_majors.major_of_nvidia_library(link.provider.file, site)
        if linked_majors and given_major and given_major not in linked_majors:
            message = (
                f"It is linked with CUDA {min(linked_majors)}, and gets {link.name} from"
                f" {owning_package_label(link.provider.file, site)}, which is for CUDA {given_major}."
            )
            yield RULE.make_finding(
                Severity.WARNING,
                message,
                fix=f"depend on NVIDIA's packages for CUDA {min(linked_majors)} only",
                binary=importer.member,
                library=link.name,
                chain=load_chain_of_link(link, site),
            )


RULE = Rule(
    name="mixed-cuda-majors",
    summary="The binaries need one CUDA major, and the dependencies or the label give another.",
    explanation="""
        The binaries are linked with one CUDA major, but the dependencies install another, or the wheel's name or
        version states another. The import usually fails with a library that is not found. A requirement with no upper
        bound, such as `torch>=2`, moves to a new major over time.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries). A wrong name or version is always an error.
        A library of another major that loads, as cuRAND does under its one name, is a warning, since it may work.
    """,
    fix="Limit the dependency to its releases for your major, ship a build for each major, or correct the name.",
    check_wheel=check_wheel,
    check_failure=check_failure,
    check_environment=check_environment,
)
