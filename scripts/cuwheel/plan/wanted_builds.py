"""Turn a matrix file into the builds that it wants, and the combinations that can have none.

A combination has one value from each axis, such as linux, CUDA 12.6 and Python 3.12. `spec` is the parsed matrix file,
`grid` lists the builds of torch that exist, and `settings` are the project's. A recipe has a combination's GPU
architectures and container. A sweep is the scheduled check of wheels against their newest dependencies.
"""

from dataclasses import dataclass, replace

from cuwheel.config import Settings
from cuwheel.plan import combinations, drop_reasons, torch_axis
from cuwheel.plan.axes import Combination
from cuwheel.plan.combinations import RunnersByCombination
from cuwheel.plan.matrix_spec import CellSelector, MatrixSection, MatrixSpec
from cuwheel.plan.options import PlanOptions
from cuwheel.plan.recipes import make_recipe
from cuwheel.plan.shared_builds import SharedBuild, group_into_builds
from cuwheel.plan.torch_grid import TorchGrid


@dataclass(frozen=True)
class WantedBuilds:
    """What one run of a workflow is to build and test."""

    runners: RunnersByCombination  # every combination, with the GPU runners that are to test it
    impossible: dict[Combination, str]  # the combinations that can have no wheel, each with the reason
    builds: list[SharedBuild]  # they serve all the others; there are none if the wheels are published ones
    idle_exclusions: list[CellSelector]  # the entries of `exclude` that remove nothing


def find_wanted(spec: MatrixSpec, options: PlanOptions, settings: Settings, grid: TorchGrid) -> WantedBuilds:
    """Return the combinations of a spec, and the fewest builds that serve them."""
    spec = torch_axis.name_newest_torches(spec, grid)  # replaces `latest` and `latest-3` by versions
    # This multiplies the axes, and applies `exclude` and `include`.
    expansion = combinations.expand(spec, grid)
    runners = expansion.runners
    # With `published`, the run tests wheels that are on an index already, and builds none.
    if options.published:  # an installer chooses the CUDA and the torch
        runners = combinations.change_each(runners, lambda combination: replace(combination, cuda="", torch=""))
    elif options.section == MatrixSection.SWEEP:
        runners = combinations.change_each(runners, lambda combination: _with_major_alone(combination, grid))

    impossible = {}
    recipes = {}
    for combination in runners:
        if reason := drop_reasons.why_combination_is_impossible(combination, spec, grid):
            impossible[combination] = reason
        elif not options.published:
            recipe = make_recipe(combination, spec, settings)
            if reason := drop_reasons.why_nothing_compiles(recipe.arch, combination.cuda):
                impossible[combination] = reason
            else:
                recipes[combination] = recipe
    return WantedBuilds(runners, impossible, group_into_builds(recipes, spec), expansion.idle_exclusions)


def _with_major_alone(combination: Combination, grid: TorchGrid) -> Combination:
    """Return the combination as a sweep builds it: with CUDA `12` for 12.6, which stands for the newest 12.x.

    With a torch, the major is then replaced by a release that this torch has.
    """
    return torch_axis.name_cudas(replace(combination, cuda=combination.cuda_major), grid)[0]
