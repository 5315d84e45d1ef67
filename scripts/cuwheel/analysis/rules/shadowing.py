"""Another copy of a library that wins over the declared one."""

from collections.abc import Iterable, Iterator

from cuwheel.analysis import messages, release_search
from cuwheel.analysis.context import EnvironmentContext, judge
from cuwheel.analysis.messages import PATCH, failure, sentence
from cuwheel.catalog import libraries, releases
from cuwheel.deps.release import Release
from cuwheel.loader.process import ALREADY_LOADED, NOT_FOUND, Link, Loaded
from cuwheel.loader.simulation import NO_SUBLIBRARY, LoadFailure, LoadSimulation
from cuwheel.loader.site import GLOBAL_CUDA, SYSTEM_FOLDER, File
from cuwheel.results import Finding, Severity, Step
from cuwheel.results.fixes import AutoFix, Preload


def global_cuda(study: EnvironmentContext) -> Iterator[Finding]:
    """Plant the declared libraries themselves to see which can be shadowed, then fetch old ones for those only."""
    with study.scenario("an old global CUDA") as step:
        for folder in (GLOBAL_CUDA, SYSTEM_FOLDER) if study.subject.target.windows else (GLOBAL_CUDA,):
            for files in _exposed(study, folder):
                yield from _with_old_copies(study, files, folder, step)


def _exposed(study: EnvironmentContext, folder: str) -> list[list[File]]:
    """NVIDIA's libraries of each package that has one which a copy in `folder` can shadow."""
    installed = reversed(study.baseline.site.installed)
    declared = {f.name: f for f in installed if libraries.identify(f.name) and not libraries.is_renamed(f.name)}
    declared = {name: file for name, file in declared.items() if not libraries.is_of_one_release(name)}
    trial = study.trial(planted=_planted(declared.values(), folder), binds=False) if declared else study.baseline
    packages = dict.fromkeys(declared[loaded.file.name].package for loaded in trial.loaded if not loaded.file.package)
    used = [package for package in packages if package not in study.only_for_torch]
    return [[file for file in declared.values() if file.package == package] for package in used]


def _with_old_copies(study: EnvironmentContext, files: list[File], folder: str, step: Step) -> Iterator[Finding]:
    trial = study.trial(planted=_planted(files, folder), binds=False)
    # For a library that is not found at all, that is the finding, and its cure is the same.
    absent = {o.fault.key[1:] for o in study.baseline.outcomes if o.fault.kind in (NOT_FOUND, NO_SUBLIBRARY)}
    paths = {file.path for file in files}
    named = {link.name: trial.site.named(link.name) for link in trial.all_links if _is_shadowed(link)}
    declared = {name: file for name, copies in named.items() for file in copies if file.path in paths}
    links = [link for link in trial.all_links if _is_shadowed(link) and link.name in declared]
    links = [link for link in links if (link.importer.file.package, link.importer.file.name, link.name) not in absent]
    faults = []
    current = study.environment.releases.get(files[0].package)
    if (
        old := release_search.oldest_with(declared[links[0].name].name, current, study.environment.resolver)
        if links
        else None
    ):
        facts = study.environment.resolver.store.facts(old)
        copies = _planted((File(member, "", member, binary) for member, binary in facts.binaries.items()), folder)
        faults = judge(step, study.new_faults(study.trial(planted=copies)))
    for link in links:
        yield _shadowed(link, declared[link.name], trial, old, faults)


def _planted(files: Iterable[File], folder: str) -> list[File]:
    return [File(f"{folder}/{file.name}", "", file.name, file.binary) for file in files]


def _is_shadowed(link: Link) -> bool:
    """Whether this need led to the global copy, or met one that Python code had opened by its bare name."""
    provider = link.provider
    if provider is None or provider.file.package or not link.importer.file.package:
        return False
    return (provider.parent or provider.opener) is link.importer or len(provider.chain) == 1


def _shadowed(
    link: Link, declared: File, trial: LoadSimulation, old: Release | None, faults: list[LoadFailure]
) -> Finding:
    site, importer = trial.site, link.importer.file
    broken = next((o for o in faults if _hits(o, link)), None)
    own = messages.nearest_own(link.importer, site)
    by_name = link.found is not None and link.found.how == ALREADY_LOADED
    remedies: tuple[AutoFix, ...] = () if by_name else messages.reach(link.importer, link.name, declared, site)
    fix = PATCH if remedies else f"load {link.name} by its full path first; {PATCH} --preloader does"
    remedies = remedies or (Preload((declared.member,)),)
    if trial.machine.windows:
        remedies, fix = (messages.find_dlls(declared, site, load=True),), PATCH
    assert link.provider is not None
    where = ("in " if link.provider.file.folder == SYSTEM_FOLDER else "on ") + messages.outside(link.provider.file)
    evidence = "No older one lacks a symbol." if old else "No older release was found to compare with."
    severity, message = (
        Severity.WARNING,
        f"A CUDA {where} wins over the {link.name} of {declared.package}. {evidence}",
    )
    if old and broken:
        release = releases.release_of(old.name, str(old.version))
        message = f"With {f'CUDA {release}' if release else old} {where}, {failure(broken)}"
        # A fault in a dependency's own import, or between two libraries of one dependency, is that one's to mend.
        ours = own or (trial.is_own(broken.attempt) and importer.package != declared.package)
        severity = Severity.ERROR if ours else Severity.WARNING
    chain = messages.chain(link.importer, link.name, link.provider, site)
    return Finding(
        "shadowable-library", severity, own.member if own else None, link.name, message, fix, chain, None, remedies
    )


def _hits(outcome: LoadFailure, link: Link) -> bool:
    """Whether a fault comes of this need: it is the importer's own, or lies in a copy that the importer brought in."""
    fault = outcome.fault
    involved = [fault.importer, fault.provider.parent if fault.provider else None]
    return fault.library in ("", link.name) and any(
        one and one.file.path == link.importer.file.path for one in involved
    )


def displaced(trial: LoadSimulation, importer: Loaded | None, name: str, provider: Loaded | None) -> File | None:
    """The file that `importer` would have found, if another of the same SONAME had not been loaded first."""
    if importer is None or provider is None:
        return None
    process = trial.new_process()
    added = dict.fromkeys(folder for attempt in trial.attempts for folder in attempt.process.folders)
    process.folders = [folder for folder in added if folder != provider.file.folder]
    found = process.would_find(name, importer)
    other = found.file if found else None
    return other if other and other is not provider.file and other.package != provider.file.package else None


def earlier_copy(study: EnvironmentContext) -> Iterator[Finding]:
    trial = study.baseline
    for link in trial.all_links:
        if not (link.provider and link.found and link.found.how == ALREADY_LOADED):
            continue
        broken = next((o for o in trial.outcomes if o.fault.key[2:] == (link.importer.file.name, link.name)), None)
        declared = (
            displaced(trial, link.importer, link.name, link.provider)
            if broken or libraries.identify(link.name)
            else None
        )
        if declared and declared.binary != link.provider.file.binary:
            kind = "name" if trial.machine.windows else "SONAME"
            winner, own = link.provider.file, messages.nearest_own(link.importer, trial.site)
            message = (
                f"{winner.member} of {winner.package} is loaded earlier, and wins over the {link.name} of"
                f" {declared.package}."
            )
            yield Finding(
                "shadowable-library",
                Severity.ERROR if broken else Severity.WARNING,
                own.member if own else None,
                link.name,
                f"{sentence(failure(broken))}. {message}" if broken else message,
                f"use the same {link.name} as {winner.package}, or give the copy a {kind} of its own",
                messages.chain(link.importer, link.name, link.provider, trial.site),
            )


def rival_copy(study: EnvironmentContext) -> Iterator[Finding]:
    """Windows searches the folders of add_dll_directory in no set order."""
    trial = study.baseline
    for link in trial.all_links:
        own = messages.nearest_own(link.importer, trial.site)
        if own and link.provider and link.found and (rival := link.found.rival):
            first = link.provider.file
            message = (
                f"Windows may take {first.member} of {first.package} or {rival.member} of {rival.package}, which"
                " differ:"
                " the folders of add_dll_directory are searched in no set order."
            )
            fix = "load the right one by its full path first, or give the copy a name of its own"
            chain = messages.chain(link.importer, link.name, link.provider, trial.site)
            yield Finding("shadowable-library", Severity.WARNING, own.member, link.name, message, fix, chain)
