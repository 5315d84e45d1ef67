"""The entry function of `cuwheel slim`, which writes copies of wheels with smaller device code.

Device code comes as "images", each for one GPU architecture. Those that the promised GPUs never use are dropped, and
the others are compressed with Zstandard if the promised driver can read that. A member is a file in the wheel, and a
wheel's "facts" are what was read from it. The `WheelStore` downloads wheels and caches their facts.

The "promised" GPUs and driver are those that the wheel must work with, as --arch and --driver name them.

A wheel's `listing` has its name, version, requirements and file names.
"""

import logging
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.analysis import coverage, summary
from cuwheel.analysis.context import WheelContext
from cuwheel.analysis.coverage import GpuSupport
from cuwheel.analysis.findings import refuse_damaged
from cuwheel.analysis.options import CheckOptions
from cuwheel.analysis.promises import list_promise_warnings, validate_promises
from cuwheel.binary.difference import compare_files
from cuwheel.binary.facts import Binary, BinaryFormat
from cuwheel.binary.source import DamagedBinaryError
from cuwheel.catalog import gpus, releases
from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.release import Release
from cuwheel.deps.store import WheelStore
from cuwheel.errors import StepError
from cuwheel.results import Edit, Result, Slimming, WheelResult
from cuwheel.slim.binaries import SlimmedBinary, slim_binary
from cuwheel.slim.options import SlimOptions
from cuwheel.slim.verify import AllowedChanges
from cuwheel.storage.destinations import PlannedCopy, refuse_clashes
from cuwheel.storage.files import atomic_write
from cuwheel.util.sizes import format_size
from cuwheel.wheel import rewrite, splice
from cuwheel.wheel.archive import WheelArchive
from cuwheel.wheel.facts import WheelFacts
from cuwheel.wheel.splice import DeflatedContent
from cuwheel.wheel.target import Target

log = logging.getLogger(__name__)


@dataclass
class _SlimmedWheel:
    """A wheel whose binaries are slimmed in a scratch folder, and that is not yet written."""

    archive: WheelArchive
    facts: WheelFacts
    outcomes: dict[str, SlimmedBinary] = field(default_factory=dict)  # by member
    contents: dict[str, DeflatedContent] = field(default_factory=dict)  # of the members that have become smaller


def slim(
    wheels: Iterable[str],
    folder: Path,
    settings: Settings,
    result: Result | None = None,
    store: WheelStore | None = None,
) -> Result:
    """Write a slimmed copy of each of `wheels` into a folder. If any of them is refused, none is written."""
    result = result or Result()
    wheels = as_string_list(wheels)
    folder = Path(folder)
    with result.step("slim") as step:
        promises = settings.select(CheckOptions)
        validate_promises(promises)
        options = settings.select(SlimOptions)
        options.validate()
        store = store or WheelStore(settings.package_source_options)
        located = locate_wheels(wheels, store, settings.platform, settings.python_version)
        refuse_clashes([PlannedCopy(wheel.path, wheel.path.name) for wheel in located], folder)
        for wheel in located:
            refuse_damaged(store.facts(wheel.release), settings.ignore)
            result.warn(list_promise_warnings(store.facts(wheel.release), promises))

        with store.cache.scratch() as scratch:
            slimmed_wheels = [
                _slim_wheel(
                    WheelArchive(wheel.path), store.facts(wheel.release), promises, options, scratch / str(number)
                )
                for number, wheel in enumerate(located)
            ]
            if options.debug_dir:  # first, so that no stripped wheel exists without them
                for slimmed in slimmed_wheels:
                    _keep_unstripped(slimmed, Path(options.debug_dir))
            result.wheels = [_write(slimmed, folder, store) for slimmed in slimmed_wheels]

        if any(slimmed.contents for slimmed in slimmed_wheels):
            before = sum(wheel.path.stat().st_size for wheel in located)
            after = sum(Path(wheel.path).stat().st_size for wheel in result.wheels)
            step.reason = f"from {format_size(before)} to {format_size(after)}, {1 - after / before:.0%} less"
        elif any(slimmed.outcomes for slimmed in slimmed_wheels):
            step.skip("no binary can be made smaller for these GPUs and this driver")
        else:
            step.skip("no binary has device code")
    return result


def _slim_wheel(
    archive: WheelArchive, facts: WheelFacts, promises: CheckOptions, options: SlimOptions, scratch: Path
) -> _SlimmedWheel:
    """Slim each binary that has device code or may have debug sections, one at a time."""
    slimmed = _SlimmedWheel(archive, facts)
    members = [member for member, binary in facts.binaries.items() if _may_shrink(binary, options)]
    if not members:
        return slimmed
    context = WheelContext(facts, promises, Target.for_wheel(facts.listing, promises.platform, promises.python_version))
    scratch.mkdir()
    for number, member in enumerate(members):
        log.info("slimming %s", member)
        oldest_driver = max(context.promised_driver or 0, coverage.oldest_driver(facts.binaries[member]))
        # `zstd_floor` is the first driver that can read device code compressed with Zstandard.
        allowed = AllowedChanges(
            context.requested_gpus, zstd=oldest_driver >= releases.zstd_floor(), strip_debug=options.strips
        )
        _slim_member(slimmed, member, allowed, options, scratch / str(number))
    return slimmed


def _may_shrink(binary: Binary, options: SlimOptions) -> bool:
    is_64_bit_elf = binary.format == BinaryFormat.ELF and binary.machine in ("x86_64", "aarch64")
    return bool(binary.fatbins) or (options.strips and is_64_bit_elf)


def _slim_member(
    slimmed: _SlimmedWheel, member: str, allowed: AllowedChanges, options: SlimOptions, path: Path
) -> None:
    """Slim a binary into the scratch file `path`, and record its new content if that takes less room in the zip.

    Raise StepError, which blames the wheel, if a binary cannot be slimmed safely.
    """
    archive = slimmed.archive
    original = path.with_name("original")
    # `boundaries` are where the member's compressed stream can be cut, so that only changed parts are compressed again.
    boundaries = splice.extract(archive, member, original)
    try:
        outcome = slim_binary(original, path, slimmed.facts.binaries[member], allowed, options)
    except DamagedBinaryError as error:
        raise StepError(f"{member} cannot be slimmed safely, so nothing was written: {error}") from None
    slimmed.outcomes[member] = outcome
    if outcome.is_changed:
        with original.open("rb") as old_stream, path.open("rb") as new_stream:
            # `shift` is how many bytes an edit has inserted near the front. Slimming moves nothing.
            difference = compare_files(old_stream, new_stream, shift=0)
        content = splice.recompress(archive, member, path, boundaries, difference)
        if content.compressed_size < archive.members[member].compress_size:
            content.sha256()  # this remembers the hash, so that the file can go
            slimmed.contents[member] = content
    path.unlink(missing_ok=True)
    original.unlink()


def _keep_unstripped(slimmed: _SlimmedWheel, debug_dir: Path) -> None:
    """Write each binary that is stripped as it was. A debugger takes that as its file of debug symbols."""
    for member in slimmed.contents:
        if slimmed.outcomes[member].is_stripped:
            with atomic_write(debug_dir / slimmed.archive.path.stem / f"{member}.debug") as stream:
                stream.writelines(slimmed.archive.chunks(member))


def _write(slimmed: _SlimmedWheel, folder: Path, store: WheelStore) -> WheelResult:
    """Write a slimmed wheel into a folder, and describe it."""
    archive = slimmed.archive
    changes = rewrite.Rewrite(archive.path.name, contents=slimmed.contents)
    path = rewrite.write(archive, slimmed.facts, changes, folder, store.cache)
    written = store.facts(Release.at(str(path)))
    pairs = [(slimmed.facts.binaries[member], written.binaries[member]) for member in slimmed.contents]
    raises_driver = any(coverage.oldest_driver(new) > coverage.oldest_driver(old) for old, new in pairs)
    # NATIVE means that a GPU has machine code to run, and JIT that the driver must first compile PTX for it.
    lost_gpus = _find_gpus(pairs, (GpuSupport.NATIVE, GpuSupport.JIT), now=GpuSupport.FAILS)
    jit_gpus = _find_gpus(pairs, (GpuSupport.NATIVE,), now=GpuSupport.JIT)
    outcomes = slimmed.outcomes
    slimming = Slimming(
        bytes_before=archive.path.stat().st_size,
        bytes_after=path.stat().st_size,
        driver=releases.zstd_floor() if raises_driver else None,
        lost_gpus=lost_gpus,
        jit_gpus=tuple(arch for arch in jit_gpus if arch not in lost_gpus),
        possible_saving=sum(outcome.possible_saving for outcome in outcomes.values()),
        left_alone=tuple(f"{member}: {reason}" for member in outcomes for reason in outcomes[member].left_alone),
    )
    return WheelResult(
        str(path), summary.describe_binaries(written), edits=list(_list_edits(slimmed)), slimming=slimming
    )


def _find_gpus(pairs: list[tuple[Binary, Binary]], before: tuple[GpuSupport, ...], now: GpuSupport) -> tuple[str, ...]:
    """Return the GPUs on which some binary ran in one of the ways `before`, and whose outcome is `now`."""
    found = set()
    for old, new in pairs:
        for gpu in gpus.known_gpus().values():
            # A Tegra is a Jetson or DRIVE part, whose CPU is an Arm.
            if gpu.tegra and old.machine != "aarch64":
                continue
            # Judge with the newest driver that supports the GPU. `last_driver` is 0 if its support has not ended.
            driver = gpu.last_driver or coverage.DRIVER_NEWER_THAN_ALL
            if coverage.judge_binary(old, gpu, driver) in before and coverage.judge_binary(new, gpu, driver) == now:
                found.add(gpu)
    return tuple(gpu.arch for gpu in sorted(found))


def _list_edits(slimmed: _SlimmedWheel) -> Iterator[Edit]:
    for member, content in slimmed.contents.items():
        outcome = slimmed.outcomes[member]
        changes = []
        if outcome.dropped:
            in_order = sorted(outcome.dropped, key=lambda image: (image.sm, image.name))
            changes.append(f"drop {', '.join(dict.fromkeys(image.name for image in in_order))}")
        if outcome.is_recompressed:
            changes.append("compress its device code with Zstandard")
        if outcome.is_stripped:
            changes.append("strip its debug sections")
        if slimmed.facts.binaries[member].signed:
            changes.append("remove its signature")
        old_size = format_size(slimmed.archive.members[member].compress_size)
        yield Edit(member, "; ".join(changes), f"from {old_size} to {format_size(content.compressed_size)}")
