"""List the combinations that a matrix file asks for, each with the GPU runners that are to test it.

A combination has one value from each axis, such as linux, CUDA 12.6 and Python 3.12. `spec` is the parsed matrix file,
.github/cuwheel.yml, and a selector is one entry of its `include` or `exclude`. The `grid` lists the builds of torch.

With torch, a CUDA value such as `12` or `all` stands for the releases that this torch has. The combination with that
value is called `asked`, and an entry of `exclude` may match a combination by either form.
"""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from cuwheel.plan import torch_axis
from cuwheel.plan.axes import AXIS_KEYS, MATRIX_AXES, AxisValues, Combination
from cuwheel.plan.matrix_spec import CellSelector, GpuRunner, MatrixSpec
from cuwheel.plan.torch_grid import TorchGrid

RunnersByCombination = dict[Combination, tuple[GpuRunner, ...]]
_NamesByCombination = dict[Combination, set[str]]  # the names of the runners, on any system, that are to test each


@dataclass(frozen=True)
class Expansion:
    """What the lists of a matrix file come to."""

    runners: RunnersByCombination
    idle_exclusions: list[CellSelector]  # the entries of `exclude` that remove nothing


def expand(spec: MatrixSpec, grid: TorchGrid) -> Expansion:
    """Multiply the axes, take away `exclude`, and then add `include`, in the order that GitHub does it."""
    runner_names: _NamesByCombination = {}
    used_exclusions: list[CellSelector] = []
    for asked, combination in _multiply(spec.axes, grid):
        exclusions = _find_exclusions(spec, asked, combination)
        used_exclusions += exclusions
        if any(selector.runner_names is None for selector in exclusions):
            continue  # an entry that names no runner removes the whole combination, and any other only some tests
        excluded_names = {name for selector in exclusions for name in selector.runner_names or ()}
        runner_names.setdefault(combination, set()).update(set(spec.default_runner_names) - excluded_names)

    remaining = list(runner_names)
    for selector in spec.include:
        for combination, names in _find_inclusions(selector, spec, grid, remaining).items():
            runner_names.setdefault(combination, set()).update(names)

    runners = {combination: _find_runners(spec, combination, names) for combination, names in runner_names.items()}
    return Expansion(runners, [selector for selector in spec.exclude if selector not in used_exclusions])


def change_each(
    combinations: RunnersByCombination, change: Callable[[Combination], Combination]
) -> RunnersByCombination:
    """Replace each combination by another. Those that become equal are merged, with all their runners."""
    merged: RunnersByCombination = {}
    for combination, runners in combinations.items():
        changed = change(combination)
        all_runners = merged.get(changed, ()) + runners
        merged[changed] = tuple(dict.fromkeys(all_runners))
    return merged


def matches(selector: CellSelector, combination: Combination) -> bool:
    """Return whether a selector matches a combination. An axis that the selector leaves out matches any value."""
    for axis in MATRIX_AXES:
        value = combination.value_on(axis)
        listed_values = selector.axes[axis.key]
        if listed_values and not any(axis.is_covered_by(value, listed) for listed in listed_values):
            return False
    return True


def _find_exclusions(spec: MatrixSpec, asked: Combination, combination: Combination) -> list[CellSelector]:
    """Return the entries of `exclude` that remove a combination, or one of its tests."""
    exclusions = []
    for selector in spec.exclude:
        if not matches(selector, asked) and not matches(selector, combination):
            continue
        if selector.runner_names is None or _find_runners(spec, combination, set(selector.runner_names)):
            exclusions.append(selector)
    return exclusions


def _find_inclusions(
    selector: CellSelector, spec: MatrixSpec, grid: TorchGrid, remaining: list[Combination]
) -> _NamesByCombination:
    """Return the combinations and tests that an entry of `include` adds. `remaining` are those that `exclude` left.

    As on GitHub, an entry that gives `arch` or `container` to some of the remaining combinations adds no others.
    """
    matching = [combination for combination in remaining if matches(selector, combination)]
    # `changes_builds` means that the entry has `arch` or `container`.
    if selector.changes_builds and matching:
        return {combination: set(selector.runner_names or ()) for combination in matching}
    names = selector.runner_names
    if names is None:
        names = spec.default_runner_names
    axes = {key: selector.axes[key] or spec.axes[key] for key in AXIS_KEYS}
    return {combination: set(names) for _, combination in _multiply(axes, grid)}


def _multiply(axes: AxisValues, grid: TorchGrid) -> Iterator[tuple[Combination, Combination]]:
    """Yield every combination of these values: as it was asked for, and with the CUDA release that it stands for."""
    value_lists = [axes[key] for key in AXIS_KEYS]
    for values in itertools.product(*value_lists):
        asked = Combination(**dict(zip(AXIS_KEYS, values, strict=True)))
        for combination in torch_axis.name_cudas(asked, grid):
            yield asked, combination


def _find_runners(spec: MatrixSpec, combination: Combination, names: set[str]) -> tuple[GpuRunner, ...]:
    """Return the runners of a combination's system that have these names. A wheel without CUDA needs none."""
    if combination.is_cpu_only:
        return ()
    return tuple(runner for runner in spec.runners if runner.os == combination.os and runner.name in names)
