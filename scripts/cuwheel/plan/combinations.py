"""List the combinations that a matrix file asks for, each with the GPU runners that are to test it.

A combination has one value from each axis, such as linux, CUDA 12.6 and Python 3.12.

`spec` is the parsed matrix file, .github/cuwheel.yml. A selector is one entry of its `include` or `exclude`.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from cuwheel.plan.axes import AXES, AXIS_KEYS, AxisValues, Combination
from cuwheel.plan.matrix_spec import CellSelector, GpuRunner, MatrixSpec

RunnersByCombination = dict[Combination, tuple[GpuRunner, ...]]


def expand(spec: MatrixSpec) -> RunnersByCombination:
    """Multiply the axes, take away `exclude`, and then add `include`, in the order that GitHub does it."""
    runner_names: dict[Combination, set[str]] = {}
    for combination in _multiply(spec.axes):
        names = _runner_names_after_exclusions(combination, spec)
        if names is not None:
            runner_names[combination] = names

    for selector in spec.include:
        included_axes = {key: selector.axes[key] or spec.axes[key] for key in AXIS_KEYS}
        included_names = selector.runner_names
        if included_names is None:
            included_names = spec.default_runner_names
        for combination in _multiply(included_axes):
            runner_names.setdefault(combination, set()).update(included_names)

    return {combination: _find_runners(spec, combination.os, names) for combination, names in runner_names.items()}


def change_cuda(combinations: RunnersByCombination, new_cuda: Callable[[Combination], str]) -> RunnersByCombination:
    """Give each combination another CUDA. Combinations that become equal are merged, with all their runners."""
    merged: RunnersByCombination = {}
    for combination, runners in combinations.items():
        changed = replace(combination, cuda=new_cuda(combination))
        all_runners = merged.get(changed, ()) + runners
        merged[changed] = tuple(dict.fromkeys(all_runners))
    return merged


def _multiply(axes: AxisValues) -> Iterator[Combination]:
    """Yield every combination of these values."""
    value_lists = [axes[key] for key in AXIS_KEYS]
    for values in itertools.product(*value_lists):
        yield Combination(**dict(zip(AXIS_KEYS, values, strict=True)))


def _runner_names_after_exclusions(combination: Combination, spec: MatrixSpec) -> set[str] | None:
    """Return the runners that `exclude` leaves to a combination, or None if it removes the combination itself."""
    names = set(spec.default_runner_names)
    for selector in spec.exclude:
        if not _matches(selector, combination):
            continue
        if selector.runner_names is None:
            return None
        names -= set(selector.runner_names)
    return names


def _matches(selector: CellSelector, combination: Combination) -> bool:
    """Return whether a selector matches a combination. An axis that the selector leaves out matches any value."""
    for axis in AXES:
        value = combination.value_on(axis)
        listed_values = selector.axes[axis.key]
        if listed_values and not any(axis.is_covered_by(value, listed) for listed in listed_values):
            return False
    return True


def _find_runners(spec: MatrixSpec, system: str, names: set[str]) -> tuple[GpuRunner, ...]:
    """Return the runners of a system that have these names, in the file's order."""
    return tuple(runner for runner in spec.runners if runner.os == system and runner.name in names)
