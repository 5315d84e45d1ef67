"""The rule `small-pages`: a binary for aarch64 is laid out for 4 KB pages, and the kernel of many servers has 64 KB.

The "baseline" is a simulated import with the newest dependencies, and its `site` holds the installed binaries. A Jetson
is one of NVIDIA's embedded computers, with a Tegra GPU and 4 KB pages. Grace is NVIDIA's aarch64 CPU for servers. An
"own" binary is one of the wheel's, and its `member` is its path there.

A binary is "optional" if the package can be imported and used without it.

The "plain install" is the wheel and its dependencies, with only the extras that the user named.
"""

from collections.abc import Iterator

from cuwheel.analysis.context import EnvironmentContext
from cuwheel.analysis.importance import BinaryImportance
from cuwheel.analysis.messages import load_chain_to, nearest_own_binary
from cuwheel.analysis.rule import Rule
from cuwheel.binary.elf.constants import LARGE_PAGE_SIZE
from cuwheel.binary.facts import Binary
from cuwheel.catalog import gpus
from cuwheel.loader.site import SitePackagesModel
from cuwheel.results import Finding, Severity

_SYMPTOM = "With 64 KB pages, as on Grace and RHEL 8, {name} does not load: its segments are laid out for smaller ones."
_FIX = "link with -Wl,-z,max-page-size=65536, and give patchelf --page-size 65536"


def check_plain_install(context: EnvironmentContext) -> Iterator[Finding]:
    """Report the wheel's own binaries, and those of a dependency that they need."""
    site = context.baseline.site
    importance = BinaryImportance(context.baseline)  # gives an error for a file that the wheel is useless without
    for file in site.own:
        if _has_small_pages(file.binary):
            severity = Severity.NOTE if _is_only_for_jetson(site) else importance.severity(file)
            yield RULE.make_finding(severity, _SYMPTOM.format(name="it"), _FIX, binary=file.member)
    for loaded in context.baseline.loaded:
        library = loaded.file
        if site.is_own(library) or not _has_small_pages(library.binary):
            continue
        if own_binary := nearest_own_binary(loaded, site):
            yield RULE.make_finding(
                Severity.WARNING,
                _SYMPTOM.format(name=library.name),
                fix=f"require a version of {library.package} that is linked for 64 KB pages",
                binary=own_binary.member,
                library=library.name,
                chain=load_chain_to(loaded, site),
            )


def _has_small_pages(binary: Binary) -> bool:
    # An alignment of 0 is unknown. A file with `defects` is damaged, which another rule reports.
    return binary.machine == "aarch64" and 0 < binary.segment_alignment < LARGE_PAGE_SIZE and not binary.defects


def _is_only_for_jetson(site: SitePackagesModel) -> bool:
    """Return whether the wheel has kernels, and all are compiled for a Jetson's GPU architecture (`sm`)."""
    jetsons = {gpu.sm for gpu in gpus.common_gpus() if gpu.tegra}
    targets = {image.sm for file in site.own for image in file.binary.images}
    return bool(targets) and targets <= jetsons


RULE = Rule(
    name="small-pages",
    summary="A binary for aarch64 does not load with 64 KB pages.",
    explanation="""
        A binary for aarch64 does not load on a system with 64 KB pages, such as Grace or RHEL 8. Its segments were
        linked for 4 KB pages, or a later edit packed them that closely.
    """,
    severity="""
        An error, or a warning in an [optional binary](#optional-binaries) or a dependency's library. It is a note if
        the wheel's device code is only for Jetson.
    """,
    fix="Link with `-Wl,-z,max-page-size=65536`, and give patchelf `--page-size 65536`.",
    check_plain_install=check_plain_install,
)
