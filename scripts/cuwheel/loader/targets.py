"""Which installed files a step of Python code means, from the strings that flowed into it."""

import fnmatch
import re

from cuwheel.catalog import libraries
from cuwheel.importscan import script
from cuwheel.importscan.script import Step
from cuwheel.loader.site import File, Site, windows_path
from cuwheel.wheel.listing import installed_path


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
    """The installed folders that a step puts on one of Windows' search paths."""
    if step.names:
        return [file.folder for file in at_path(step.names[0], site)]
    visible = (file for file in site.installed if file.package == package or not _out_of_reach(step, site))
    return list(dict.fromkeys(file.folder for file in visible if _spelt_for_windows(file, step)))


def at_path(pattern: str, site: Site) -> list[File]:
    """The DLLs that match a path from any folder of sys.path."""
    named = re.compile(fnmatch.translate(pattern), re.IGNORECASE)
    return [file for file in site.installed if named.match(windows_path(file.member))]


def _pathfinder_name(file: File) -> str | None:
    library = libraries.identify(file.name)
    return library.name if library and not libraries.is_renamed(file.name) and ".alt." not in file.name else None


def _matching(pattern: str, step: Step, package: str, site: Site) -> list[File]:
    windows = any(file.binary.format == "pe" for file in site.installed[:1])
    named = re.compile(fnmatch.translate(pattern), re.IGNORECASE if windows else 0)
    matches = [file for file in site.installed if named.match(file.name) and not file.binary.executable]
    # `*.so` alone names no file, so there the folders must say it all.
    specific = re.search(r"\w", re.sub(r"\.so|\.dll|\[.*?\]", "", pattern.lower()))
    if own := [file for file in matches if file.package == package and specific]:
        return own
    own = [file for file in matches if windows and file.package == package and _spelt_for_windows(file, step)]
    theirs = [file for file in matches if file.package != package and not _out_of_reach(step, site)]
    # Code that spells out a dependency's top folder is taken to spell out the whole path, rightly or wrongly.
    if not specific or any(file.member.partition("/")[0] in step.hints for file in theirs):
        theirs = [file for file in theirs if (_spelt_for_windows if windows else _spelt)(file, step)]
    return _needs_first([*theirs, *own])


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


def _spelt(file: File, step: Step) -> bool:
    parts = installed_path(file.member).split("/")[:-1]
    return all(any(fnmatch.fnmatchcase(part, hint) for hint in step.hints) for part in parts)


def _spelt_for_windows(file: File, step: Step) -> bool:
    """`nvidia/*/bin` does not spell `nvidia/cu13/bin/x86_64`: a star that a name follows is not the last folder."""
    parts = [part for part in windows_path(file.member).lower().split("/")[:-1] if part != ".."]
    patterns = [hint.lower() for hint in (*step.hints, *step.source.split("/")[:-1]) if hint != script.PREFIX]
    ends_open = [hint for hint in step.hints if hint == "*" or hint[0].isalnum()][-1:] == ["*"]
    last = [pattern for pattern in patterns if pattern != "*" or ends_open]
    if parts and not any(fnmatch.fnmatchcase(parts[-1], pattern) for pattern in last):
        return False
    return all(any(fnmatch.fnmatchcase(part, pattern) for pattern in patterns) for part in parts)
