"""Work out how each combination of a matrix is built: for which GPUs, in which container, and under which name.

A combination has one value from each axis, such as linux, CUDA 12.6 and Python 3.12. `spec` is the parsed matrix file.
The more specific place wins: an entry of the file's `include`, then a matching [[tool.cuwheel.overrides]] of the
project, then the file's own key, and last the project's setting.
"""

from dataclasses import dataclass, replace

from cuwheel.config import Settings, overrides
from cuwheel.plan import combinations, systems
from cuwheel.plan.axes import Combination
from cuwheel.plan.matrix_file import parse_arch
from cuwheel.plan.matrix_spec import Container, MatrixSpec


@dataclass(frozen=True)
class BuildRecipe:
    """What a combination asks of its build, besides its versions."""

    arch: tuple[str, ...]  # the GPU architectures, with any that its nvcc lacks; empty leaves the choice to the build
    container: Container
    label: str  # a template for the wheel's local version
    name_suffix: str  # a template for what is added to the package's name


def make_recipe(combination: Combination, spec: MatrixSpec, settings: Settings) -> BuildRecipe:
    """Return the recipe of a combination, which must not be for macOS. `settings` are the project's."""
    settings = replace(settings, arch=spec.arch or settings.arch, label=spec.label or settings.label)
    cuda = "" if combination.is_cpu_only else combination.cuda
    platform = systems.SYSTEMS[combination.os].platform
    # Apply the project's overrides that match these versions and this platform.
    settings = overrides.for_cell(settings, cuda, combination.torch, combination.python, platform)

    arch = tuple(dict.fromkeys(map(parse_arch, settings.arch)))
    container = spec.builders[combination.os].container or spec.container or Container()
    for selector in spec.build_changes:  # the entries of `include` with `arch` or `container`; a later one wins
        if combinations.matches(selector, combination):
            arch = selector.arch or arch
            container = selector.container or container
    if combination.is_cpu_only:
        arch = ()
    if combination.os == systems.WINDOWS:  # GitHub has no container jobs there
        container = Container()
    return BuildRecipe(arch, container, settings.label, settings.name_suffix)
