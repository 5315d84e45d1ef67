"""Fit a matrix to the builds of torch that exist.

torch is built for a few CUDA releases, systems and Pythons, and an extension can be built only for those. The `grid`
lists them. `spec` is the parsed matrix file, and a selector is an entry of its `include` or `exclude`. A combination
has one value from each axis of the matrix, and a minor is a version such as 2.9.
"""

from collections.abc import Iterable
from dataclasses import replace

from cuwheel.catalog.versions import LATEST, major_minor, version_starts_with, version_tuple
from cuwheel.errors import InputError
from cuwheel.plan.axes import ALL_CUDAS, CUDAS_OF_TORCH, NEWEST_TORCHES, PYPI_CUDA, AxisValues, Combination
from cuwheel.plan.matrix_spec import CellSelector, MatrixSpec
from cuwheel.plan.torch_grid import TorchGrid, TorchWheel
from cuwheel.results.matrix import CPU


def name_newest_torches(spec: MatrixSpec, grid: TorchGrid) -> MatrixSpec:
    """Return the spec with `latest` and `latest-3` replaced by minors, wherever it has them."""
    minors = sorted({major_minor(wheel.version) for wheel in grid.wheels}, key=version_tuple)

    def in_axes(axes: AxisValues) -> AxisValues:
        versions = []
        for value in axes["torch"]:
            match = NEWEST_TORCHES.fullmatch(value)
            if match and minors:
                versions += minors[-int(match["count"] or 1) :]
            elif match and grid.constraints:
                raise InputError(f"there is no torch{_mention_constraints(grid)}")
            else:
                versions.append(value)
        return {**axes, "torch": tuple(dict.fromkeys(versions))}

    def in_selectors(selectors: Iterable[CellSelector]) -> tuple[CellSelector, ...]:
        return tuple(replace(selector, axes=in_axes(selector.axes)) for selector in selectors)

    return replace(
        spec,
        axes=in_axes(spec.axes),
        include=in_selectors(spec.include),
        # These are the entries of `include` that have `arch` or `container`.
        build_changes=in_selectors(spec.build_changes),
        exclude=in_selectors(spec.exclude),
    )


def name_cudas(combination: Combination, grid: TorchGrid) -> list[Combination]:
    """Return the combinations that one stands for, each with a CUDA release that its torch has.

    `all` stands for every such release, and `latest` for the newest. A major, such as 12, stands for the release of
    torch's build on PyPI, which most users have, if that is of this major, or else for the major's newest. `pypi` is
    read as the major of that build. A combination that stands for none is returned as it is, to be dropped.
    """
    asked = combination.cuda
    if not combination.torch or asked == CPU or "." in asked:
        return [combination]
    cudas = {wheel.cuda for wheel in _wheels_on_system(combination, grid)}
    offered = sorted(cudas - {CPU}, key=version_tuple)
    on_pypi = grid.pypi_cudas.get(major_minor(combination.torch), "")
    if asked == ALL_CUDAS:
        chosen = offered
    elif asked == LATEST:
        chosen = offered[-1:]
    else:
        major = asked
        if asked == PYPI_CUDA:
            major = on_pypi.partition(".")[0]
        chosen = [cuda for cuda in offered if version_starts_with(cuda, major)][-1:]
        if on_pypi in offered and version_starts_with(on_pypi, major):
            chosen = [on_pypi]
    return [replace(combination, cuda=cuda) for cuda in chosen] or [combination]


def why_torch_is_missing(combination: Combination, grid: TorchGrid) -> str:
    """Return why no build of torch fits a combination, or an empty string if one does, or if it needs none."""
    if not combination.torch:
        if combination.cuda in CUDAS_OF_TORCH:
            return f"`cuda: {combination.cuda}` is about the builds of torch, and no `torch` is given"
        return ""
    name = f"torch {combination.torch}"
    if not any(version_starts_with(wheel.version, combination.torch) for wheel in grid.wheels):
        return f"there is no {name}{_mention_constraints(grid)}"

    on_system = _wheels_on_system(combination, grid)
    wanted_cuda = CPU if combination.is_cpu_only else major_minor(combination.cuda)
    with_cuda = [wheel for wheel in on_system if wheel.cuda == wanted_cuda]
    # For a minor that is `partly_known`, the grid has only the package index's builds.
    if not with_cuda and major_minor(combination.torch) in grid.partly_known:
        return f"{name} has no such build on the package index, and PyTorch's index cannot be asked"
    if not with_cuda:
        cudas = _join(wheel.cuda for wheel in on_system if wheel.cuda != CPU)
        if combination.is_cpu_only:
            return f"{name} has no build for {combination.os}"
        if not cudas:
            return f"{name} has no build with CUDA on {combination.os}"
        return f"{name} has no build for CUDA {combination.cuda} on {combination.os}, only for {cudas}"
    if not any(wheel.python == combination.python for wheel in with_cuda):
        pythons = _join(wheel.python for wheel in with_cuda)
        return f"{name} has no build for Python {combination.python} here, only for {pythons}"
    return ""


def _wheels_on_system(combination: Combination, grid: TorchGrid) -> list[TorchWheel]:
    """Return the wheels of a combination's torch for its system, with any CUDA and for any Python."""
    return [
        wheel
        for wheel in grid.wheels
        if wheel.os == combination.os and version_starts_with(wheel.version, combination.torch)
    ]


def _mention_constraints(grid: TorchGrid) -> str:
    if not grid.constraints:
        return ""
    return f" that the constraint {' and '.join(grid.constraints)} allows"


def _join(versions: Iterable[str]) -> str:
    """Return the distinct versions in order. 3.13t comes after 3.13."""
    in_order = sorted(set(versions), key=lambda version: (version_tuple(version.removesuffix("t")), version))
    return ", ".join(in_order)
