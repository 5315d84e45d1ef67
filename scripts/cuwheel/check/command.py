"""The entry function of `cuwheel check`: find the wheels, run the rules on each, and judge the findings.

A rule looks for one kind of fault, and a "finding" is a fault that it reports. The `WheelStore` downloads wheels from
the package indexes, and caches what was read from them: the "listing" (file names and requirements) and the full
"facts".

The setting `fail_on` says which findings count as a failure: errors, warnings too, or none.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from cuwheel.analysis import sizes
from cuwheel.analysis.analyser import Analyser
from cuwheel.analysis.findings import add_findings
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.rules import lost_support, too_large
from cuwheel.config import Settings
from cuwheel.deps.locate import LocatedWheel, as_string_list, choose_wheels, download_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.results import Result, WheelResult, WheelSize
from cuwheel.util.threads import in_parallel, run_both
from cuwheel.wheel.name import parse_name

_SIZES_BUCKET = "sizes-1"  # a folder of the cache; the number is the version of its format


def check(
    wheels: Iterable[str],
    settings: Settings,
    result: Result | None = None,
    against: str = "",
    store: WheelStore | None = None,
) -> Result:
    """Check wheels, given as files, folders or requirements, and return the result with their findings.

    `against` names an earlier release in the same way. Any GPU, driver or CUDA that only it supports is a finding too.
    A caller may pass a `result` to fill in and a `store` to share. Otherwise new ones are made.
    """
    result = result or Result()
    wheels = as_string_list(wheels)
    with result.step("check") as step:
        # `select` picks the settings that a class of options names.
        options = settings.select(CheckOptions)
        options.validate()
        store = store or WheelStore(settings.package_source_options)
        analyser = Analyser(options, store)
        new_wheels = choose_wheels(wheels, store, options.platform, options.python_version)
        old_wheels = []
        if against:
            old_wheels = choose_wheels([against], store, options.platform, options.python_version)

        download_wheels(old_wheels, store)
        wheel_results = _download_and_check(new_wheels, analyser)
        for wheel, wheel_result in zip(new_wheels, wheel_results, strict=True):
            old_wheel = _find_counterpart(wheel, old_wheels) if old_wheels else None
            if old_wheel:
                result.warn(_warn_of_other_project(wheel, old_wheel))
                _add_losses(wheel_result, old_wheel, analyser)
            _add_size(wheel_result, wheel, old_wheel, analyser, settings.max_wheel_size)

        result.wheels = wheel_results
        result.judge_findings(step, settings.fail_on)
    return result


def _download_and_check(wheels: list[LocatedWheel], analyser: Analyser) -> list[WheelResult]:
    """Check wheels together. One whose facts come with cuwheel is checked while it is downloaded."""
    store = analyser.store
    known_wheels = [wheel for wheel in wheels if store.has_shipped_facts(wheel.release)]
    download_wheels([wheel for wheel in wheels if wheel not in known_wheels], store)

    def check_all() -> list[WheelResult]:
        return [_check_wheel(wheel, analyser, checked_together=wheels) for wheel in wheels]

    results, _ = run_both(check_all, partial(download_wheels, known_wheels, store))
    return results


def _check_wheel(wheel: LocatedWheel, analyser: Analyser, checked_together: list[LocatedWheel]) -> WheelResult:
    """Run the rules on one wheel. Its metadata is compared with the other wheels published or checked with it."""
    # A `release` describes one wheel file. `wheel.siblings` are the index's files of this version for other platforms.
    other_releases = [*wheel.siblings, *(other.release for other in checked_together if other is not wheel)]
    # Listing those waits for the network, so it is done while the wheel is read.
    jobs: list[Callable[[], Any]] = [partial(analyser.read_facts, wheel)]
    jobs += [partial(analyser.store.listing, release) for release in other_releases]
    facts, *listings = in_parallel(lambda job: job(), jobs)
    siblings = [listing for listing in listings if listing]
    return analyser.analyse(facts, str(wheel.path), wheel.extras, siblings).result


def _find_counterpart(wheel: LocatedWheel, old_wheels: list[LocatedWheel]) -> LocatedWheel:
    """Return the old wheel to compare with: the only one, or the one with the same tags."""
    if len(old_wheels) == 1:
        return old_wheels[0]
    tags = parse_name(wheel.path.name).tags_and_variant
    same_tags = [old for old in old_wheels if parse_name(old.path.name).tags_and_variant == tags]
    if len(same_tags) != 1:
        raise InputError(
            f"--against names {len(old_wheels)} wheels, and not exactly one has the tags of {wheel.path.name}"
        )
    return same_tags[0]


def _warn_of_other_project(wheel: LocatedWheel, old_wheel: LocatedWheel) -> list[str]:
    """Return a warning if the old wheel has another name. It is compared all the same, as projects get renamed."""
    name = parse_name(wheel.path.name).name
    old_name = parse_name(old_wheel.path.name).name
    if name == old_name:
        return []
    return [f"{name} is compared with {old_name}, another project; --against is meant for an earlier release"]


def _add_losses(new_result: WheelResult, old_wheel: LocatedWheel, analyser: Analyser) -> None:
    """Check an old wheel, and record in the new wheel's result what the new wheel no longer supports."""
    old_result = _check_wheel(old_wheel, analyser, checked_together=[])
    new_result.lost = lost_support.list_losses(old_result, new_result)
    if new_result.lost:
        finding = lost_support.report_losses(new_result.lost, old_wheel.path.name)
        add_findings([finding], new_result, analyser.options.ignore)


def _measure_size(wheel: LocatedWheel, analyser: Analyser) -> WheelSize:
    """Return where a wheel's bytes go. This is cached, since nothing else in a repeated check opens the wheel."""
    cache = analyser.store.cache
    file_key = Release.at(str(wheel.path)).key  # it changes whenever the file does
    size = cache.get(_SIZES_BUCKET, file_key, WheelSize)
    if size is None:
        size = sizes.measure(analyser.store.archive(wheel.release), analyser.read_facts(wheel))
        cache.put(_SIZES_BUCKET, file_key, size)
    return size


def _add_size(
    result: WheelResult, wheel: LocatedWheel, old_wheel: LocatedWheel | None, analyser: Analyser, max_wheel_size: str
) -> None:
    """Record where a wheel's bytes go and how much it has grown, and judge its size."""
    size = _measure_size(wheel, analyser)
    cache_root = analyser.store.cache.root
    # A wheel in the cache came from an index. If the old one did and is no smaller, that index has room for the new.
    fits_its_index = wheel.path.is_relative_to(cache_root)
    if old_wheel:
        old_bytes = old_wheel.path.stat().st_size
        size = replace(size, old_bytes=old_bytes)
        if old_wheel.path.is_relative_to(cache_root) and old_bytes >= size.bytes:
            fits_its_index = True
    result.size = size
    # A label is a local version, such as +cu128, which PyPI does not take.
    findings = too_large.judge_size(size, max_wheel_size, fits_its_index, has_label=bool(wheel.release.version.local))
    add_findings(findings, result, analyser.options.ignore)
