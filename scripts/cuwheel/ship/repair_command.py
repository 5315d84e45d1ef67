"""Run `cuwheel repair`, which makes wheels that another tool has built ready to publish.

Its steps are `vendor` (copy in the libraries that nothing else provides, and set the platform tag), `wrap` (make the
wheel open CUDA's libraries at run time), `patch` (fix the faults that would stop it from loading) and `check` (report
the faults that remain). If the settings ask for it, a step `slim` is added, which makes the GPU code smaller.
"""

from collections.abc import Sequence
from pathlib import Path

from cuwheel.build.finish import VENDORED_CHANGE, finish_wheel
from cuwheel.build.options import FinishOptions
from cuwheel.config import Settings
from cuwheel.deps.locate import as_string_list, locate_wheels
from cuwheel.deps.store import WheelStore
from cuwheel.results import Result
from cuwheel.ship.post_build import staging_folder, with_slim_step, wrap_patch_and_check
from cuwheel.ship.torch_pin import find_named_torch, pin_torch
from cuwheel.ship.validation import validate_ship_settings
from cuwheel.storage.destinations import PlannedCopy, refuse_clashes
from cuwheel.util.text import count_with_noun

_STEPS = ("vendor", "wrap", "patch", "check")


def repair(wheels: Sequence[str], settings: Settings, result: Result | None = None) -> Result:
    """Copy in the libraries that wheels need, tag, wrap, patch and check them, and write them to `settings.output`."""
    result = result or Result()
    wheels = as_string_list(wheels)
    validate_ship_settings(settings)
    store = WheelStore(settings.package_source_options)  # resolves, fetches and caches wheels
    # With --torch, the dependencies are resolved with the torch that the wheel was built against, and not the newest.
    torch = find_named_torch(settings, store)
    # --no-build-isolation says that the wheel was built against an installed torch, which no index may have.
    store = pin_torch(store, torch, settings.no_build_isolation)
    options = settings.select(FinishOptions)
    with result.expecting_steps(with_slim_step(_STEPS, settings)), staging_folder(store.cache, result) as staging:
        with result.step("vendor") as step:
            originals = [
                wheel.path for wheel in locate_wheels(wheels, store, settings.platform, settings.python_version)
            ]
            # `finish_wheel` is the last stage of cuwheel's own builds. It does the vendoring and tagging.
            # It may give two wheels the same name, so each has a folder of its own.
            result.wheels = [
                finish_wheel(path, staging / f"vendored-{number}", options, store, torch=torch)
                for number, path in enumerate(originals)
            ]
            new_names = [Path(wheel.path).name for wheel in result.wheels]
            # Stop now if a wheel in the output folder would overwrite an original, or another new wheel.
            refuse_clashes(list(map(PlannedCopy, originals, new_names)), Path(settings.output))
            copied = [edit for wheel in result.wheels for edit in wheel.edits or () if edit.change == VENDORED_CHANGE]
            step.reason = f"{count_with_noun(len(copied), 'library')} copied in"
        wrap_patch_and_check(staging, settings, result, store, originals)
    return result
