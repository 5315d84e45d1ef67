"""Compare the installed packages with the indexes that the user names, as doctor's step `index`.

Only an index that `cuwheel index` wrote says what each wheel is for. Any other is only asked whether it has the
packages, so that a mistyped address does not pass in silence. A location is the address or the folder of either kind.
The `Runner` describes this machine's driver and GPUs.

A finding is a reported problem. `judge_wheel` returns one if the installed wheel is not the right one for this machine.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cuwheel.analysis.findings import add_findings
from cuwheel.config import Ignore
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.doctor.discovery import FoundPackages
from cuwheel.doctor.right_wheel import judge_wheel
from cuwheel.errors import InputError, MachineError
from cuwheel.listed.fetching import FoundIndex, find_index
from cuwheel.remote.index import IndexReader, is_file_of
from cuwheel.remote.sources import PackageSources
from cuwheel.remote.urls import as_url, local_path
from cuwheel.results import Finding, Result, Runner, Severity, Status, Step, WheelResult
from cuwheel.util.redaction import redact
from cuwheel.util.text import list_first_few

_PIP_INSTALL = " pip install "


def compare_with_index(
    packages: FoundPackages, runner: Runner, options: PackageSourceOptions, ignored: Sequence[Ignore], result: Result
) -> None:
    """Name the right wheel for each package that has the wrong one, and each location that is of no use.

    A failure of the network (MachineError) or a bad address (InputError) only skips the step.
    """
    locations = list(options.find_links)
    if not options.no_index:
        locations = [*options.extra_index_url, *filter(None, [options.index_url]), *locations]
    index_by_name: dict[str, FoundIndex] = {}
    unhelpful = []  # the locations that list none of the packages
    for location in locations:
        try:
            index = _find_index(location, packages)
            if index:
                names = {wheel.name.name for wheel in index.wheels}.intersection(packages.names)
                index_by_name = dict.fromkeys(names, index) | index_by_name
                is_helpful = bool(names)
            else:
                is_helpful = _lists_a_package(location, packages, is_flat=location in options.find_links)
        except (InputError, MachineError) as error:  # the diagnosis stands without it
            result.steps.append(Step("index", Status.SKIPPED, redact(f"{location} cannot be read: {error}")))
            continue
        if not is_helpful:
            unhelpful.append(location)

    if index_by_name:
        _judge_packages(index_by_name, packages, runner, ignored, result)
    elif unhelpful and packages.names:
        reasons = [f"{location} does not list {list_first_few(packages.names)}" for location in unhelpful]
        result.steps.append(Step("index", Status.SKIPPED, redact("; ".join(reasons))))


def _find_index(location: str, packages: FoundPackages) -> FoundIndex | None:
    """Return the index that cuwheel wrote at a location, if any. Raise for a path that does not exist."""
    index = find_index(location, packages.installation.store.client)
    path = local_path(as_url(location))
    if index is None and path and not path.exists():
        raise InputError("there is no such folder")
    return index


def _lists_a_package(location: str, packages: FoundPackages, *, is_flat: bool) -> bool:
    """Return whether another tool's index, or with `is_flat` a page or a folder of files, has one of the packages."""
    sources = PackageSources(indexes=(as_url(location),), links=(), first_wins=True)
    if is_flat:
        sources = PackageSources(indexes=(), links=(as_url(location),), first_wins=True)
    store = packages.installation.store
    reader = IndexReader(sources, store.client, store.cache)
    return any(reader.links(name, is_file_of) for name in packages.names)


def _judge_packages(
    index_by_name: Mapping[str, FoundIndex],
    packages: FoundPackages,
    runner: Runner,
    ignored: Sequence[Ignore],
    result: Result,
) -> None:
    with result.step("index") as step:
        verdicts = []
        has_error = False
        for name, wheel in zip(packages.names, result.wheels, strict=True):
            if name not in index_by_name:
                continue
            fails = wheel.fails(Severity.ERROR)
            finding = judge_wheel(name, index_by_name[name], packages, runner, fails=fails)
            if finding is None:
                verdicts.append(f"the index gives no reason to replace the installed {name}")
            elif not add_findings([finding], wheel, ignored):
                verdicts.append(f"the finding on {name} is silenced")
            elif fails:
                _put_first(finding, wheel)
                verdicts.append(f"{name} is the wrong wheel")
                has_error = True
            else:
                _put_first(finding, wheel)
                verdicts.append(f"{name} loads, but should be replaced")
        step.reason = "; ".join(verdicts)
        if has_error:
            result.fail(step, step.reason)


def _put_first(wrong_wheel: Finding, wheel: WheelResult) -> None:
    """Make the right wheel the fix to try first. No other fix may then install what only the wrong wheel needs."""
    findings = [wrong_wheel]
    for other in wheel.findings:
        if other is wrong_wheel:
            continue
        if _PIP_INSTALL in wrong_wheel.fix and _PIP_INSTALL in other.fix:
            findings.append(replace(other, fix="install the right wheel, as `wrong-wheel` says, and run doctor again"))
        else:
            findings.append(other)
    wheel.findings = findings
