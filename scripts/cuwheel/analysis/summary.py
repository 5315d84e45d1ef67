"""What a report says of a wheel besides its findings."""

from collections.abc import Iterator

from cuwheel.analysis import coverage, majors
from cuwheel.analysis.context import EnvironmentContext, WheelContext
from cuwheel.catalog import libraries, releases
from cuwheel.catalog.versions import numbers
from cuwheel.loader import variants, wrappers
from cuwheel.loader.process import ALREADY_LOADED, Link, Loaded
from cuwheel.loader.simulation import LoadSimulation
from cuwheel.results import BinarySummary, GridRow, Node, Requires, WheelResult
from cuwheel.wheel.facts import WheelFacts

WORKS = (coverage.NATIVE, coverage.JIT)


def binaries(wheel: WheelFacts) -> list[BinarySummary]:
    return [
        BinarySummary(
            path=member,
            needs=binary.needs,
            sass=tuple(dict.fromkeys(image.name for image in binary.images if image.kind == "sass")),
            ptx=tuple(dict.fromkeys(image.name for image in binary.images if image.kind == "ptx")),
            ptx_isa=tuple(sorted({image.isa for image in binary.images if image.isa}, key=numbers)),
            search_path=binary.search_path,
        )
        for member, binary in wheel.binaries.items()
    ]


def tree(trial: LoadSimulation) -> list[Node]:
    """Each library under the binary that first needed it. System libraries are left out, except the driver."""
    links: dict[Loaded, list[Link]] = {}
    for link in trial.links:
        links.setdefault(link.importer, []).append(link)
    openers: dict[Loaded | None, list[Loaded]] = {}
    for one in trial.loaded:
        openers.setdefault(one.opener, []).append(one)
    seen: set[str] = set()

    def node(loaded: Loaded, how: str) -> Node:
        seen.add(loaded.file.path)
        opened = (node(other, "at run time") for other in openers.get(loaded, ()) if other.file.path not in seen)
        version = trial.site.wheels[loaded.file.package].listing.version
        origin = "this wheel" if trial.site.is_own(loaded.file) else f"{loaded.file.package} {version}"
        return Node(loaded.file.name, origin, how, (*needs(loaded), *opened))

    def needs(loaded: Loaded) -> Iterator[Node]:
        for link in links.get(loaded, ()):
            if link.found is None:
                yield Node(link.name, "not found", "")
            elif libraries.is_driver(link.name) and not link.provider:
                yield Node(link.name, "the driver", link.found.how)
            elif link.provider and link.found.how != ALREADY_LOADED and link.provider.file.path not in seen:
                yield node(link.provider, link.found.how)

    return [node(one, one.found.how) for one in trial.loaded if len(one.chain) == 1 and one.file.path not in seen]


def requires(subject: WheelContext, study: EnvironmentContext | None, grid: list[GridRow]) -> Requires:
    """Of the variants of a library that load, the one that asks least counts."""
    usable = {loaded.file.member for loaded in study.baseline.loaded} if study else set()
    groups = [
        [file for file in group if file.member in usable] or group for group in variants.grouped(subject.alone.own)
    ]
    built = max(
        (min((majors.built_with(file.binary) for file in group), key=numbers) for group in groups),
        key=numbers,
        default="",
    )
    major = max((min(majors.major_of(file.binary) or 0 for file in group) for group in groups), default=0)
    driver = max((min(coverage.floor(file.binary) for file in group) for group in groups), default=0)
    lowest = study.lowest if study else {}
    direct = _directly_used(study) if study else set()
    known = study is not None and not study.incomplete and direct <= lowest.keys() and not _lacks_cuda(study)
    floors = [releases.release_of(name, version) for name, version in lowest.items() if name in direct]
    cuda = max([f"{major}.0" if major else "", *floors], key=numbers) if known else ""
    return Requires(
        built_with=built or None,
        cuda=cuda or None,
        runs_on_older_minor=numbers(cuda) < numbers(built) if cuda and built else None,
        driver=max(driver, releases.major_floor(numbers(cuda)[0]) if cuda else 0) or None,
        gpus=tuple(row.arch for row in grid if set(row.drivers.values()) & set(WORKS)),
        packages=dict(sorted(lowest.items())),
        majors=tuple(sorted({int(major) for wrapped in subject.wheel.wrapped for major in wrapped.spans})),
    )


def _directly_used(study: EnvironmentContext) -> set[str]:
    site = study.baseline.site
    links = study.baseline.all_links
    linked = (link.provider.file for link in links if link.provider and site.is_own(link.importer.file))
    wrapped = (file for one in site.root.wrapped for file in wrappers.candidates(one, site))
    return {
        file.package for file in (*linked, *wrapped) if not site.is_own(file) and libraries.component_of(file.package)
    }


def _lacks_cuda(study: EnvironmentContext) -> bool:
    return any(outcome.required and libraries.identify(outcome.fault.library) for outcome in study.baseline.outcomes)


def losses(old: WheelResult, new: WheelResult) -> list[str]:
    """What worked with the old wheel and does not with the new."""
    lost = []
    before, after = old.requires or Requires(), new.requires or Requires()
    if gone := [arch for arch in before.gpus if arch not in after.gpus]:
        lost.append(f"GPUs {', '.join(gone)} have no usable code any more")
    if before.driver and after.driver and after.driver > before.driver:
        lost.append(f"the oldest driver rises from {before.driver} to {after.driver}")
    if before.cuda and after.cuda and numbers(after.cuda) > numbers(before.cuda):
        lost.append(f"the oldest CUDA rises from {before.cuda} to {after.cuda}")
    elif before.cuda and after.cuda and numbers(after.cuda)[0] < numbers(before.cuda)[0]:
        lost.append(f"CUDA {before.cuda} is replaced by {after.cuda}")
    rows = {row.arch: row.drivers for row in new.grid or ()}
    for row in (row for row in old.grid or () if row.arch in after.gpus):
        still = {driver: rows[row.arch].get(driver) for driver in row.drivers if int(driver) >= (after.driver or 0)}
        if failing := [
            driver for driver, cell in still.items() if row.drivers[driver] in WORKS and cell == coverage.FAILS
        ]:
            lost.append(f"{row.arch} stops working with drivers {failing[0]} to {failing[-1]}")
    return lost
