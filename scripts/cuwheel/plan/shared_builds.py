"""Group a matrix's combinations (of OS, torch, CUDA, Python) into the fewest builds that serve them all.

One wheel may serve several CUDA versions, as the matrix file's `build` says, several Pythons, as its `abi` says, and
several torch releases, as its `torch-abi` says. Combinations for different systems never share a build.

`spec` is the parsed matrix file. A combination's recipe has its GPU architectures and its container. To wrap a wheel is
to make it load the libraries of later CUDA majors too.

`build` asks for one build for each CUDA version, for each major (such as 12), or ONCE for all of them. The `abi` PY3 is
for a wheel that does not use Python's C API. The CUDA version CPU stands for a build without CUDA.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from cuwheel.catalog.versions import LATEST, version_tuple
from cuwheel.config.choices import PythonAbi
from cuwheel.plan import nvcc_targets
from cuwheel.plan.axes import Combination
from cuwheel.plan.matrix_spec import BuildStrategy, MatrixSpec, TorchAbi
from cuwheel.plan.nvcc_targets import release_numbers
from cuwheel.plan.recipes import BuildRecipe
from cuwheel.results.matrix import CPU


@dataclass
class SharedBuild:
    """One build, and the combinations that its wheels serve."""

    cuda: str  # the version that it is built with, or CPU
    torch: str  # the version that it is built against; empty if the matrix names none
    recipe: BuildRecipe
    combinations: list[Combination]  # by torch, and then the oldest CUDA first

    @property
    def own_combination(self) -> Combination:
        """Return the versions that the wheel is built with, which the build job also imports it with."""
        return replace(self.combinations[0], cuda=self.cuda, python=self.pythons[0])

    @property
    def arch(self) -> tuple[str, ...]:
        """Return those of the recipe's GPU architectures that this CUDA can compile for."""
        return nvcc_targets.compilable_archs(self.recipe.arch, self.cuda)

    @property
    def pythons(self) -> list[str]:
        """Return the Pythons that it is built for, the oldest first. A later torch may be tested with more."""
        own = [combination for combination in self.combinations if combination.torch == self.torch]
        return list(dict.fromkeys(combination.python for combination in sorted(own, key=_python_order)))

    @property
    def cuda_majors(self) -> list[str]:
        """Return the CUDA majors that it serves, the oldest first. `latest` counts as a major."""
        return sorted({combination.cuda_major for combination in self.combinations})

    @property
    def serves_older_cuda(self) -> bool:
        """Return whether its wheels must work with an older CUDA release than they are built with."""
        built_with = release_numbers(self.cuda)
        return any(release_numbers(combination.cuda) < built_with for combination in self.combinations)


def group_into_builds(recipes: Mapping[Combination, BuildRecipe], spec: MatrixSpec) -> list[SharedBuild]:
    """Return the builds of some combinations: by system, by torch, and then with the oldest CUDA first."""
    builds: list[SharedBuild] = []
    for group in _group_by_toolkit(recipes, spec):
        builds += _split_by_recipe(group, recipes)
    if spec.build == BuildStrategy.ONCE:
        builds = _merge_later_majors(builds, spec)
    builds.sort(key=lambda build: (build.own_combination.os, version_tuple(build.torch)))
    if spec.torch_abi == TorchAbi.STABLE:
        builds = _merge_later_torches(builds, spec)
    return builds


def system_and_python_of(combination: Combination, abi: PythonAbi | None) -> tuple[str, str]:
    """Return the system and the Python, which decide a wheel's tags. The Python is empty if the wheel serves many."""
    takes_abi3 = not combination.python_version.free_threaded
    if abi == PythonAbi.PY3 or (abi == PythonAbi.ABI3 and takes_abi3):
        return combination.os, ""
    return combination.os, combination.python


def _group_by_toolkit(combinations: Iterable[Combination], spec: MatrixSpec) -> list[list[Combination]]:
    """Return the groups of combinations that one unwrapped wheel serves. Groups and members go oldest CUDA first."""
    groups: dict[tuple[str, ...], list[Combination]] = {}
    for combination in sorted(combinations, key=_cuda_order):
        cuda = combination.cuda_major
        if spec.build == BuildStrategy.EACH_VERSION:
            cuda = combination.cuda
        key = (*system_and_python_of(combination, spec.abi), combination.torch, cuda)
        groups.setdefault(key, []).append(combination)
    return list(groups.values())


def _split_by_recipe(group: list[Combination], recipes: Mapping[Combination, BuildRecipe]) -> list[SharedBuild]:
    """Return the builds that a group needs, the oldest CUDA first. Usually that is one, with the group's newest CUDA.

    Combinations are taken from the newest CUDA down. Each joins a build that has its container and all its GPU
    architectures, or else starts a build. The rest of its recipe is not compared.
    """
    builds: list[SharedBuild] = []
    oldest_python_first = sorted(group, key=_python_order)
    for combination in sorted(oldest_python_first, key=_cuda_order, reverse=True):
        recipe = recipes[combination]
        for build in builds:
            if build.recipe.container == recipe.container and set(recipe.arch) <= set(build.recipe.arch):
                build.combinations.append(combination)
                break
        else:
            builds.append(SharedBuild(combination.cuda, combination.torch, recipe, [combination]))
    for build in builds:
        build.combinations.sort(key=group.index)
    return list(reversed(builds))


def _merge_later_majors(builds: list[SharedBuild], spec: MatrixSpec) -> list[SharedBuild]:
    """Merge the builds of later CUDA majors into the oldest major's, whose wheel will be wrapped to serve them.

    The oldest is kept because its wheel runs on the oldest drivers. `builds` must have the oldest CUDA first.
    """
    merged = []
    newest_build_of_kind: dict[tuple[str, ...], SharedBuild] = {}
    for build in builds:
        kind = (*system_and_python_of(build.own_combination, spec.abi), build.torch)
        older_build = newest_build_of_kind.get(kind)
        has_known_major = build.cuda not in (LATEST, CPU)
        if older_build and has_known_major and _can_stand_in_for(older_build, build):
            older_build.combinations += build.combinations
        else:
            merged.append(build)
            newest_build_of_kind[kind] = build
    return merged


def _merge_later_torches(builds: list[SharedBuild], spec: MatrixSpec) -> list[SharedBuild]:
    """Let the build against the oldest torch stand in for later ones. `builds` must have the oldest torch first."""
    merged: list[SharedBuild] = []
    for build in builds:
        for older_build in merged:
            if _serves_later_torch(older_build, build, spec):
                older_build.combinations += build.combinations
                break
        else:
            merged.append(build)
    return merged


def _serves_later_torch(older_build: SharedBuild, build: SharedBuild, spec: MatrixSpec) -> bool:
    """Return whether a wheel on torch's stable ABI also has the system, Python, CUDA and GPUs of a later build."""
    older = older_build.own_combination
    later = build.own_combination
    if not older.torch or older.torch == later.torch:
        return False
    if system_and_python_of(older, spec.abi) != system_and_python_of(later, spec.abi):
        return False
    if _python_order(later) < _python_order(older):
        return False
    if not _can_stand_in_for(older_build, build):
        return False
    if spec.build == BuildStrategy.EACH_VERSION or older.is_cpu_only or later.is_cpu_only:
        return older.cuda == later.cuda
    if spec.build == BuildStrategy.ONCE:
        return release_numbers(older.cuda)[0] <= release_numbers(later.cuda)[0]
    return older.cuda_major == later.cuda_major


def _can_stand_in_for(older_build: SharedBuild, build: SharedBuild) -> bool:
    """Return whether the older build has the container of `build`, and all its GPU architectures."""
    return older_build.recipe.container == build.recipe.container and set(build.arch) <= set(older_build.arch)


def _cuda_order(combination: Combination) -> tuple[float, ...]:
    """Return a key to sort by CUDA. A number that is left out means the newest: 12.6.1, then 12.6, 12 and latest."""
    return (*version_tuple(combination.cuda), math.inf)


def _python_order(combination: Combination) -> tuple[int, bool]:
    return combination.python_version.minor, combination.python_version.free_threaded
