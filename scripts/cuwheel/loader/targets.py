"""Which installed files a step of Python code means, from the strings that flowed into it."""

import fnmatch
import re

from cuwheel.catalog import libraries
from cuwheel.loader.site import File, Site
from cuwheel.wheel.listing import installed_path
from cuwheel.wheel.python import script
from cuwheel.wheel.python.script import Step


def files(step: Step, package: str, site: Site) -> list[File]:
    """What an OPEN or FIND step in `package` loads, in order."""
    if step.kind == script.FIND:
        return [
            file
            for file in site.installed
            if _pathfinder_name(file) and {"*", _pathfinder_name(file)} & set(step.names)
        ]
    return list(dict.fromkeys(file for pattern in step.names for file in _matching(pattern, step, package, site)))


def folders(step: Step, package: str, site: Site) -> list[str]:
    """What an ADD_DIRECTORY step adds."""
    hints = (*step.hints, *step.source.split("/")[:-1])
    visible = (file for file in site.installed if file.package == package or not _out_of_reach(step, site))
    return list(dict.fromkeys(file.folder for file in visible if _spelt(file, hints)))


def _pathfinder_name(file: File) -> str | None:
    library = libraries.identify(file.name)
    return library.name if library and not libraries.is_renamed(file.name) and ".alt." not in file.name else None


def _matching(pattern: str, step: Step, package: str, site: Site) -> list[File]:
    named = re.compile(fnmatch.translate(pattern))
    matches = [file for file in site.installed if named.match(file.name) and not file.binary.executable]
    # `*.so` alone names no file, so there the folders must say it all.
    specific = re.search(r"\w", re.sub(r"\.so|\.dll|\[.*?\]", "", pattern))
    if own := [file for file in matches if file.package == package and specific]:
        return own
    theirs = [file for file in matches if file.package != package and not _out_of_reach(step, site)]
    # Code that spells out a dependency's top folder is taken to spell out the whole path, rightly or wrongly.
    if not specific or any(file.member.partition("/")[0] in step.hints for file in theirs):
        theirs = [file for file in theirs if _spelt(file, step.hints)]
    return _needs_first(theirs)


def _needs_first(found: list[File]) -> list[File]:
    """The order of a glob is unknown. Code that loads one must sort it, or try again."""
    order: list[File] = []

    def visit(file: File, path: tuple[File, ...]) -> None:
        if file not in order and file not in path:
            for other in (other for other in found if other.name in file.binary.needs):
                visit(other, (*path, file))
            order.append(file)

    for file in found:
        visit(file, ())
    return order


def _out_of_reach(step: Step, site: Site) -> bool:
    """A path that starts from the package's own folder finds another wheel only in a shared site-packages."""
    return site.split and script.BESIDE in step.hints


def _spelt(file: File, hints: tuple[str, ...]) -> bool:
    parts = installed_path(file.member).split("/")[:-1]
    return all(any(fnmatch.fnmatchcase(part, hint) for hint in hints) for part in parts)
