"""The rule `unsafe-rpath`: an entry of a binary's RPATH or RUNPATH leads outside the installed packages.

`context.site.own` lists the wheel's binaries. Each has its path in the wheel as `member`, and what was read from it as
`binary`. A `Finding` is one reported fault. Its `fix` is advice in words, and its `auto_fixes` are edits that `cuwheel
patch` can make.
"""

import posixpath
import re
from collections.abc import Iterator

from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.messages import PATCH_ADVICE
from cuwheel.analysis.rule import Rule
from cuwheel.loader.glibc import ORIGIN_PATTERN, expand_origin
from cuwheel.loader.site import SITE_PACKAGES, File, SitePackagesModel
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import DropPaths
from cuwheel.util.text import list_first_few

# The top folders under which a user's machine has libraries, or other users may write.
_ON_EVERY_MACHINE = re.compile(r"/+(usr|opt|lib\w*|home|tmp|var|dev|run|mnt|srv|data|scratch)?(/|$)")


def check_wheel(context: WheelContext) -> Iterator[Finding]:
    """Report each binary that has such entries, with the entries grouped by what is wrong with them."""
    for file in context.site.own:
        entries_by_danger: dict[str, list[str]] = {}
        for entry in dict.fromkeys(file.binary.search_path):
            if danger := _describe_danger(entry, file, context.site):
                entries_by_danger.setdefault(danger, []).append(entry)
        if entries_by_danger:
            yield _report(file, entries_by_danger)


def _describe_danger(entry: str, file: File, site: SitePackagesModel) -> str | None:
    """Return what is wrong with an entry of a file's search path, or None if it is safe."""
    if "stubs" in entry.split("/"):  # the CUDA toolkit's `stubs` folder has dummy libraries that are only for linking
        return "to a stubs folder"
    if entry.startswith("/"):
        return "absolute"
    if not ORIGIN_PATTERN.match(entry):
        return "relative to the working directory"
    folder = posixpath.normpath(expand_origin(entry, file))
    if f"{folder}/".startswith(f"{SITE_PACKAGES}/"):
        return None
    if any(own.folder == folder for own in site.own):  # a wheel's .data folder installs outside site-packages
        return None
    return "outside site-packages"


def _is_left_from_build(entry: str) -> bool:
    """Return whether an entry is a folder such as /project/build, which users lack and only their root can make."""
    return entry.startswith("/") and not _ON_EVERY_MACHINE.match(entry) and "stubs" not in entry.split("/")


def _report(file: File, entries_by_danger: dict[str, list[str]]) -> Finding:
    descriptions = []
    unsafe_entries = []
    for danger, entries in entries_by_danger.items():
        examples = list_first_few([entry or "''" for entry in entries], 2)
        descriptions.append(f"{len(entries)} {danger} ({examples})")
        unsafe_entries += entries
    message = (
        "A library that is not the declared one can be loaded through these entries of its search path:"
        f" {'; '.join(descriptions)}."
    )
    drop_entries = DropPaths(file.member, tuple(unsafe_entries))
    severity = Severity.NOTE if all(map(_is_left_from_build, unsafe_entries)) else Severity.WARNING
    return RULE.make_finding(severity, message, fix=PATCH_ADVICE, binary=file.member, auto_fixes=[drop_entries])


RULE = Rule(
    name="unsafe-rpath",
    summary="A search path leads outside the installed packages.",
    explanation="""
        A binary's search path (`DT_RPATH` or `DT_RUNPATH`) has an entry that is absolute, empty, relative to the
        working directory, a `stubs` folder, or outside `site-packages`. Whatever lies there on the user's machine is
        loaded.
    """,
    severity="""
        A warning. It is a note if every such entry is left over from the build, under a top-level folder that users do
        not have, such as `/project`.
    """,
    fix="""
        `cuwheel patch` removes the entry, unless a library may be found through it. It keeps the entry if a binary that
        searches there calls `dlopen`, or links a library that no dependency always provides. The warning then names
        that library: depend on it, or remove the entry with `--set-rpath`. Calls to `dlopen` do not count in NVIDIA's
        or a framework's libraries, or in a binary that names only the driver, as a static cudart does.
    """,
    check_wheel=check_wheel,
)
