"""What goes wrong when the newest allowed versions are installed on a clean machine."""

import fnmatch
from collections.abc import Iterator
from dataclasses import replace

from cuwheel.analysis import majors, messages
from cuwheel.analysis.context import EnvironmentContext, judge
from cuwheel.analysis.messages import PATCH, failure, sentence
from cuwheel.analysis.rules.shadowing import displaced
from cuwheel.catalog import libraries, platforms, releases
from cuwheel.catalog.versions import numbers
from cuwheel.loader.process import DAMAGED, NOT_FOUND
from cuwheel.loader.simulation import NO_SUBLIBRARY, LoadFailure
from cuwheel.loader.site import File, Site
from cuwheel.loader.wrappers import NOT_INSTALLED
from cuwheel.results import Finding, Severity
from cuwheel.results.fixes import AutoFix, Preload, Require


def load_failures(study: EnvironmentContext) -> Iterator[Finding]:
    with study.scenario("newest versions") as step:
        site = study.baseline.site
        for outcome in judge(step, study.baseline.outcomes):
            if outcome.fault.kind in (NOT_FOUND, NOT_INSTALLED):
                yield other_major(outcome, site) or _absent(outcome, site, study.subject.options.cuda)
            elif outcome.fault.kind == NO_SUBLIBRARY:
                yield _missing_sublibrary(outcome, site)
            elif outcome.fault.kind == DAMAGED:
                yield from _damaged_dependency(outcome, site)
            elif not displaced(study.baseline, outcome.fault.importer, outcome.fault.library, outcome.fault.provider):
                yield _missing_symbol(outcome, site)


def finding(rule: str, outcome: LoadFailure, site: Site, message: str, fix: str, *remedies: AutoFix) -> Finding:
    fault = outcome.fault
    blamed, chain = messages.blamed(outcome, site), messages.fault_chain(fault, site)
    return Finding(
        rule, messages.severity(outcome), blamed, fault.library or None, sentence(message), fix, chain, None, remedies
    )


def _absent(outcome: LoadFailure, site: Site, stated_cuda: str) -> Finding:
    fault, name = outcome.fault, outcome.fault.library.rpartition("/")[2]
    machine = outcome.attempt.process.machine.machine
    provider = next((file for file in site.named(name) if file.binary.machine == machine), None)
    if provider and fault.kind != NOT_INSTALLED:
        holder = "the wheel" if site.is_own(provider) else provider.package
        message = f"{failure(outcome)}. It is in {holder}, at {provider.member}, but nothing leads the loader there."
        remedies: tuple[AutoFix, ...] = messages.reach(fault.importer, fault.library, provider, site)
        if provider.binary.format == "pe" and not (fault.importer and fault.importer.chain[0].file.binary.executable):
            remedies = (messages.find_dlls(provider, site, load=fault.legacy),)
            message += " This search ignores add_dll_directory." * fault.legacy
        fix = PATCH if remedies else f"load {provider.member} by its full path, or add its folder to the DLL search"
        return finding("unreachable-library", outcome, site, message, fix, *remedies)
    message = f"{failure(outcome)}. It is not in the wheel, in any dependency, or part of the platform."
    if not outcome.required:
        message += " The package's import does not depend on it, so it may be optional."
    if require := nvidia_requirement(outcome, site, stated_cuda):
        fix = f"depend on {require.package}"
        if outcome.required:
            return finding("missing-library", outcome, site, message, f"{fix} ({PATCH} does)", require)
        if fault.kind == NOT_INSTALLED:
            fix += f", as --default-major {fault.symbols[0]} does, or leave it to an extra with --default-major none"
        return finding("missing-library", outcome, site, message, fix)
    tool = "delvewheel" if outcome.attempt.process.machine.windows else "auditwheel"
    fix = f"depend on a wheel that provides it, or copy it into this one with {tool}"
    if (library := libraries.identify(name)) and len(library.majors) > 1 and not libraries.is_renamed(name):
        message += f" CUDA {' and '.join(map(str, sorted(library.majors)))} each have that name."
        fix = f"say which CUDA it was built with, as {PATCH} --cuda {max(library.majors)} does"
    if platforms.is_debug_runtime(name):
        fix = "make a release build: only a developer's machine has the debug runtime"
    return finding("missing-library", outcome, site, message, fix)


def _damaged_dependency(outcome: LoadFailure, site: Site) -> Iterator[Finding]:
    """A damaged file of the wheel's own has a finding already."""
    assert outcome.fault.importer is not None
    if not site.is_own(file := outcome.fault.importer.file):
        message = f"{failure(outcome)}. It comes from {_release(file, site)}."
        yield finding("corrupt-binary", outcome, site, message, f"require another version of {file.package}")


def nvidia_requirement(outcome: LoadFailure, site: Site, stated_cuda: str = "") -> Require | None:
    """Return the requirement on NVIDIA's package for a missing library, or None if its CUDA major is not known."""
    library, own = libraries.identify(outcome.fault.library), messages.nearest_own(outcome.fault.importer, site)
    if library is None or libraries.is_renamed(outcome.fault.library):
        return None
    fitting = set(library.majors)
    known = majors.hints(site.root, stated_cuda)
    if own:
        linked = majors.linked_majors(own.binary)
        fitting = (fitting & linked or fitting) if fitting else set(linked)
        known[:0] = numbers(majors.built_with(own.binary))[:1]
    if outcome.fault.kind == NOT_INSTALLED:
        known = [int(outcome.fault.symbols[0])]
    if len(fitting) == 1:
        known += fitting
    major = next((one for one in known if one in fitting or not fitting), None)
    if major is None:
        return None
    package = library.component.package(major)
    if library.component.addon:
        return Require(package, *((str(library.version), str(library.version + 1)) if library.version else ()))
    if major < libraries.FIRST_WITHOUT_SUFFIX:
        return Require(package)
    first = releases.first_version(package, f"{major}.0")  # without the suffix, only a bound keeps the major
    return Require(package, first, str(numbers(first)[0] + 1)) if first else Require(package)


def other_major(outcome: LoadFailure, site: Site) -> Finding | None:
    """The finding for a CUDA library that is absent because the dependencies give another major of it."""
    wanted = libraries.identify(outcome.fault.library)
    if wanted is None or not wanted.majors or site.named(outcome.fault.library):
        return None
    for file in site.installed:
        other = libraries.identify(file.name)
        if (
            other
            and other.name == wanted.name
            and other.majors
            and other.majors != wanted.majors
            and not site.is_own(file)
        ):
            need = "/".join(map(str, sorted(wanted.majors)))
            message = (
                f"{failure(outcome)}. That is CUDA {need}'s, and the dependencies give CUDA"
                f" {majors.provided_major(file, site)}: {_release(file, site)} has {file.name}."
            )
            fix = f"bound the dependencies so that they give CUDA {need}, or build for the CUDA that they give"
            return finding("mixed-cuda-majors", outcome, site, message, fix)
    return None


def mixed_providers(study: EnvironmentContext) -> Iterator[Finding]:
    """Some SONAMEs span majors, so a library of the wrong major can load."""
    site = study.baseline.site
    for link in study.baseline.all_links:
        importer = link.importer.file
        if link.provider and site.is_own(importer) and not site.is_own(link.provider.file):
            built, given = majors.linked_majors(importer.binary), majors.provided_major(link.provider.file, site)
            if built and given and given not in built:
                message = (
                    f"It is linked with CUDA {min(built)}, and gets {link.name} from"
                    f" {_release(link.provider.file, site)},"
                    f" which is for CUDA {given}."
                )
                fix = f"depend on NVIDIA's packages for CUDA {min(built)} only"
                chain = messages.chain(link.importer, link.name, link.provider, site)
                yield Finding("mixed-cuda-majors", Severity.ERROR, importer.member, link.name, message, fix, chain)


def _release(file: File, site: Site) -> str:
    return f"{file.package} {site.wheels[file.package].listing.version}"


def _missing_symbol(outcome: LoadFailure, site: Site) -> Finding:
    fault = outcome.fault
    provider = fault.provider.file if fault.provider else None
    lacking = "No loaded library defines it."
    if provider:
        lacking = f"{provider.name} in {'the wheel' if site.is_own(provider) else _release(provider, site)} lacks it."
    fix = "link the library that defines it, or require the version that the wheel was built against"
    if any("cxx11" in symbol or "RKSs" in symbol for symbol in fault.symbols):
        fix = "build with the _GLIBCXX_USE_CXX11_ABI value and the version of the library that users get"
    return finding("missing-symbol", outcome, site, f"{failure(outcome)}. {lacking}", fix)


def _missing_sublibrary(outcome: LoadFailure, site: Site) -> Finding:
    """An error in an optional module too: the library that loads is there to be used."""
    fault = outcome.fault
    assert fault.importer is not None
    opener, part = fault.importer.file, next(iter(site.named(fault.library)), None)
    message = f"{opener.name} loads, and {failure(outcome)} when it opens that at run time."
    remedies: tuple[AutoFix, ...] = ()
    fix = f"ship {fault.library} with it, under that name, or depend on NVIDIA's package instead of copying it"
    if part and part.binary.format == "pe":
        message += " It searches PATH, and neither its own folder nor those of add_dll_directory."
        remedies, fix = (messages.find_dlls(part, site, load=True, name=_all_parts(opener, part)),), PATCH
    elif part:
        if site.is_own(opener) or _inherits(opener):
            reaches = messages.reach(fault.importer, fault.library, part, site)
            remedies, fix = tuple(replace(reach, link=False) for reach in reaches), PATCH
        if not (remedies and _descends_from_own(outcome, site)):
            remedies, fix = (Preload((part.member,)),), f"{PATCH} --preloader"
    return replace(finding("missing-sublibrary", outcome, site, message, fix, *remedies), severity=Severity.ERROR)


def _all_parts(opener: File, part: File) -> str:
    """A pattern for the DLLs of its kind, since their names and their number change from one release to the next."""
    known = libraries.identify(part.name)
    kinds = known.component.opens if known and opener.folder == part.folder else ()
    stems = (kind.removesuffix("*") for kind in kinds if known and fnmatch.fnmatchcase(known.name, kind))
    return next((f"{stem}*.dll" for stem in stems), "")


def _inherits(file: File) -> bool:
    return file.binary.runpath is None


def _descends_from_own(outcome: LoadFailure, site: Site) -> bool:
    """DT_RPATH passes down through needs, and not through dlopen."""
    loaded = outcome.fault.importer
    while loaded and not site.is_own(loaded.file):
        loaded = loaded.parent
    return loaded is not None
