"""Work out which installed files or folders a step of Python code refers to.

A "step" is one action found in a wheel's source, such as a call of `ctypes.CDLL`. The code was not run, so its paths
are not known. A step has only patterns for a file's name, and "hints": the other strings that went into the path. The
hints "spell" a path if each of its folders matches one of them.

A `SitePackagesModel` holds the installed binaries. In each function, `package` is the distribution whose code has the
step.

A file's `member` is its path in its wheel, and a step's `source` is that of its Python file. Two markers among the
hints say where a path starts: FROM_MODULE_FOLDER in the package's own folder, and FROM_OTHER_HINTS in a folder that the
other hints name.

cuda-pathfinder is NVIDIA's Python package that finds and loads its libraries. In a `split` site, each wheel has a
site-packages to itself.
"""

import fnmatch
import functools
import re
from collections.abc import Iterable

from cuwheel.binary.facts import BinaryFormat
from cuwheel.catalog import libraries
from cuwheel.importscan.script import FROM_MODULE_FOLDER, FROM_OTHER_HINTS, ScriptStep, StepKind
from cuwheel.loader.ordering import sort_dependencies_first
from cuwheel.loader.site import File, SitePackagesModel, windows_path
from cuwheel.wheel.listing import installed_path

_SUFFIX_OR_CHARACTER_CLASS = re.compile(r"\.so|\.dll|\[.*?\]")


def find_files(step: ScriptStep, package: str, site: SitePackagesModel) -> list[File]:
    """Return what a step loads, in order: by a computed path (OPEN), or through NVIDIA's cuda-pathfinder (FIND)."""
    if step.kind == StepKind.FIND:
        return [file for file in site.installed if _is_found_by_pathfinder(file, step.names)]
    matches = (file for pattern in step.names for file in _find_files_matching(pattern, step, package, site))
    return list(dict.fromkeys(matches))


def find_folders(step: ScriptStep, package: str, site: SitePackagesModel) -> list[str]:
    """Return the installed folders that a step puts on one of Windows' search paths."""
    if step.names:  # the step names a DLL in the folder, instead of giving hints
        return [file.folder for file in find_dlls(step.names[0], site)]
    reachable = site.installed
    if not _can_reach_other_wheels(step, site):
        reachable = [file for file in reachable if file.package == package]
    return list(dict.fromkeys(file.folder for file in reachable if _hints_spell_windows_path(file, step)))


def find_dlls(path_pattern: str, site: SitePackagesModel) -> list[File]:
    """Return the DLLs that match a path which starts from any folder of sys.path."""
    regex = compile_glob(path_pattern, ignore_case=True)
    return [file for file in site.installed if regex.match(windows_path(file.member))]


def _is_found_by_pathfinder(file: File, wanted: tuple[str, ...]) -> bool:
    """Return whether cuda-pathfinder takes a file for one of the wanted libraries, such as `cublas`."""
    library = libraries.identify(file.name)
    # It takes neither a copy that a repair tool has renamed, nor a variant such as libnvrtc.alt.so.12.
    if library is None or libraries.is_renamed(file.name) or ".alt." in file.name:
        return False
    return "*" in wanted or library.name in wanted


def _find_files_matching(name_pattern: str, step: ScriptStep, package: str, site: SitePackagesModel) -> list[File]:
    """Return the libraries that one of an OPEN step's patterns means."""
    windows = bool(site.installed) and site.installed[0].binary.format == BinaryFormat.PE
    regex = compile_glob(name_pattern, ignore_case=windows)
    matches = [file for file in site.files_matching(regex) if not file.binary.executable]
    if not matches:
        return []
    names_a_file = _names_a_file(name_pattern)

    in_package = [file for file in matches if file.package == package]
    if in_package and names_a_file:
        return in_package

    candidates = []
    if _can_reach_other_wheels(step, site):
        candidates = [file for file in matches if file.package != package]
    # If the pattern is vague, or the hints name a dependency's top folder, the hints must spell the whole path.
    if not names_a_file or any(file.member.partition("/")[0] in step.hints for file in candidates):
        hints_spell_path = _hints_spell_windows_path if windows else _hints_spell_linux_path
        candidates = [file for file in candidates if hints_spell_path(file, step)]
    if windows:
        candidates += [file for file in in_package if _hints_spell_windows_path(file, step)]
    return _sort_into_working_order(candidates)


@functools.cache
def compile_glob(pattern: str, *, ignore_case: bool) -> re.Pattern[str]:
    """Return the regex for a pattern such as `libfoo.so.*`."""
    return re.compile(fnmatch.translate(pattern), re.IGNORECASE if ignore_case else 0)


def _names_a_file(name_pattern: str) -> bool:
    """Return False for a pattern such as `*.so`, where only the folders say which files are meant."""
    stem = _SUFFIX_OR_CHARACTER_CLASS.sub("", name_pattern.lower())
    return re.search(r"\w", stem) is not None


def _sort_into_working_order(globbed: list[File]) -> list[File]:
    """Put each file after the files that it needs. A glob has no set order, so real code must sort or retry too."""

    def needs_among_globbed(file: File) -> Iterable[File]:
        return (other for other in globbed if other.name in file.binary.needs)

    return sort_dependencies_first(globbed, needs_among_globbed)


def _can_reach_other_wheels(step: ScriptStep, site: SitePackagesModel) -> bool:
    """Return False if the path starts from the package's own folder, and the wheels share no site-packages."""
    return not (site.split and FROM_MODULE_FOLDER in step.hints)


def _hints_spell_linux_path(file: File, step: ScriptStep) -> bool:
    folder_names = installed_path(file.member).split("/")[:-1]
    return all(_matches_any(folder, step.hints) for folder in folder_names)


def _hints_spell_windows_path(file: File, step: ScriptStep) -> bool:
    """Match without letter case, and count the folders of the Python file itself among the hints."""
    folder_names = [folder for folder in windows_path(file.member).lower().split("/")[:-1] if folder != ".."]
    if not folder_names:
        return True
    hints = (*step.hints, *step.source.split("/")[:-1])
    patterns = [hint.lower() for hint in hints if hint != FROM_OTHER_HINTS]  # that marker would match any folder

    # `nvidia/*/bin` does not spell `nvidia/cu13/bin/x86_64`: a star that a name follows is not the last folder.
    patterns_for_last_folder = patterns
    if not _ends_with_star(step.hints):
        patterns_for_last_folder = [pattern for pattern in patterns if pattern != "*"]
    if not _matches_any(folder_names[-1], patterns_for_last_folder):
        return False
    return all(_matches_any(folder, patterns) for folder in folder_names)


def _ends_with_star(hints: tuple[str, ...]) -> bool:
    """Return whether the hints have a `*` that no folder's name follows."""
    stars_and_names = [hint for hint in hints if hint == "*" or hint[0].isalnum()]
    return stars_and_names[-1:] == ["*"]


def _matches_any(folder: str, patterns: Iterable[str]) -> bool:
    return any(fnmatch.fnmatchcase(folder, pattern) for pattern in patterns)
