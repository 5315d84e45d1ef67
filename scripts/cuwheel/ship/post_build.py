"""The steps after a build that `ship` and `repair` share: wrap, slim, patch and check.

`wrap` makes a wheel open CUDA's libraries at run time. `check` reports findings, the faults that would stop it from
loading. `patch` fixes the findings that it can. `slim` makes the device code smaller, and runs only if it is set.
"""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from cuwheel.analysis.findings import add_findings
from cuwheel.check import check
from cuwheel.config import FailOn, Settings
from cuwheel.deps.store import WheelStore
from cuwheel.patch import patch
from cuwheel.results import Result, WheelResult
from cuwheel.slim import slim
from cuwheel.storage.cache import Cache
from cuwheel.wrap import wrap


def wrap_patch_and_check(
    staging: Path, settings: Settings, result: Result, store: WheelStore, originals: Sequence[Path] = ()
) -> None:
    """Run the commands on the result's wheels. Each command replaces `result.wheels` with its output.

    A wheel is written to the output once it is patched, so that it can be inspected even if its check fails.
    `originals` are the user's files that the wheels were made from, if any, which the output must not replace.
    """
    built = result.wheels
    # With `shipping`, wrap by default adds no CUDA major older than the build's, and keeps NVIDIA's packages required.
    wrap(_paths(built), staging / "wrapped", settings, result, shipping=True, store=store)
    wrapped = result.wheels
    if any(wheel.findings for wheel in wrapped):  # wrap has refused, and has written nothing
        return
    slimmed = [WheelResult(wheel.path) for wheel in wrapped]
    if settings.slim:
        slimmed = slim(_paths(wrapped), staging / "slimmed", settings, result, store).wheels
    never_failing = replace(settings, fail_on=FailOn.NEVER)  # check judges the findings that remain
    patch(_paths(slimmed), Path(settings.output), never_failing, result, store=store, originals=originals)
    patched = result.wheels
    check(_paths(patched), settings, result, store=store)
    # Add to check's report on each wheel what the earlier steps reported.
    for final, *stages in zip(result.wheels, built, wrapped, slimmed, patched, strict=True):
        as_built, as_wrapped, as_slimmed, _ = stages
        final.edits = [edit for stage in stages for edit in stage.edits or ()]
        final.slimming = as_slimmed.slimming
        final.wrapping = as_wrapped.wrapping
        final.redundant = as_wrapped.redundant  # the binaries that wrapping has made unnecessary
        final.collapsing = as_wrapped.collapsing  # which of those gave way to a library that only leads to another
        final.torch = as_built.torch  # the torch that it was built against, if any
        # A silenced finding is one that the setting `ignore` matches.
        add_findings([*as_built.findings, *as_built.silenced], final, settings.ignore)


def with_slim_step(steps: Sequence[str], settings: Settings) -> list[str]:
    """Return the names of a command's steps, with `slim` in its place if it is set."""
    names = list(steps)
    if settings.slim:
        names.insert(names.index("patch"), "slim")
    return names


@contextlib.contextmanager
def staging_folder(cache: Cache, result: Result, also_staged: Path | None = None) -> Iterator[Path]:
    """Yield a temporary folder for the wheels between two steps.

    If a step fails, the result would name a wheel there or in `also_staged`, which must not be used. So afterwards
    such a wheel is dropped from the result or, if it has findings, is listed under its bare file name.
    """
    with cache.scratch() as staging:
        try:
            yield staging
        finally:
            staged_folders = [staging, also_staged or staging]
            reported = []
            for wheel in result.wheels:
                path = Path(wheel.path)
                if not any(map(path.is_relative_to, staged_folders)):
                    reported.append(wheel)
                elif wheel.findings:
                    reported.append(replace(wheel, path=path.name, edits=None))
            result.wheels = reported


def _paths(wheels: list[WheelResult]) -> list[str]:
    return [wheel.path for wheel in wheels]
