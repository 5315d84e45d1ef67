"""Group a matrix's combinations (of OS, CUDA, Python) into the fewest builds that serve them all.

Only two axes let combinations share a build. One wheel may serve several CUDA versions, as the matrix file's `build`
says, and several Pythons, as its `abi` says. Combinations that differ on any other axis never share one.

`spec` is the parsed matrix file. To wrap a wheel is to make it load the libraries of later CUDA majors too.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from cuwheel.catalog.versions import LATEST, version_tuple
from cuwheel.config.choices import PythonAbi
from cuwheel.plan import nvcc_targets
from cuwheel.plan.axes import Combination
from cuwheel.plan.matrix_spec import BuildStrategy, MatrixSpec
from cuwheel.plan.nvcc_targets import release_numbers


@dataclass
class SharedBuild:
    """One build, and the combinations that its wheels serve."""

    cuda: str  # the version that it is built with
    arch: tuple[str, ...]  # the matrix's GPU architectures that this CUDA can compile for
    combinations: list[Combination]  # the oldest CUDA first

    @property
    def first_combination(self) -> Combination:
        """Return the first combination that it serves, but with the CUDA that it is built with."""
        return replace(self.combinations[0], cuda=self.cuda)

    @property
    def pythons(self) -> list[str]:
        """Return the Pythons that it serves, the oldest first."""
        versions = {combination.python_version for combination in self.combinations}
        oldest_first = sorted(versions, key=lambda version: (version.minor, version.free_threaded))
        return list(map(str, oldest_first))

    @property
    def cuda_majors(self) -> list[str]:
        """Return the CUDA majors that it serves, the oldest first. `latest` counts as a major."""
        return sorted({combination.cuda_major for combination in self.combinations})

    @property
    def serves_older_cuda(self) -> bool:
        """Return whether its wheels must work with an older CUDA release than they are built with."""
        built_with = release_numbers(self.cuda)
        return any(release_numbers(combination.cuda) < built_with for combination in self.combinations)


def group_into_builds(combinations: Iterable[Combination], spec: MatrixSpec) -> list[SharedBuild]:
    """Return the builds, by system and then with the oldest CUDA first.

    With `build: once`, a later major joins the build of the oldest, since that wheel runs on the oldest drivers.
    """
    builds: list[SharedBuild] = []
    newest_build_of_kind: dict[Combination, SharedBuild] = {}
    for group in _group_by_toolkit(combinations, spec):
        newest_cuda = group[-1].cuda
        build = SharedBuild(newest_cuda, nvcc_targets.compilable_archs(spec.arch, newest_cuda), group)
        kind = _wheel_kind(group[0], spec.abi)
        older_build = newest_build_of_kind.get(kind)
        if spec.build == BuildStrategy.ONCE and older_build and _can_stand_in_for(older_build, build):
            older_build.combinations += group
        else:
            builds.append(build)
            newest_build_of_kind[kind] = build
    return sorted(builds, key=lambda build: build.first_combination.os)


def _group_by_toolkit(combinations: Iterable[Combination], spec: MatrixSpec) -> list[list[Combination]]:
    """Return the groups of combinations that one unwrapped wheel serves. Groups and members go oldest CUDA first."""
    groups: dict[tuple[Combination, str], list[Combination]] = {}
    for combination in sorted(combinations, key=_cuda_order):
        cuda = combination.cuda_major
        if spec.build == BuildStrategy.EACH_VERSION:
            cuda = combination.cuda
        groups.setdefault((_wheel_kind(combination, spec.abi), cuda), []).append(combination)
    return list(groups.values())


def _cuda_order(combination: Combination) -> tuple[float, ...]:
    """Return a key to sort by CUDA. A number that is left out means the newest: 12.6.1, then 12.6, 12 and latest."""
    return (*version_tuple(combination.cuda), math.inf)


def _wheel_kind(combination: Combination, abi: PythonAbi | None) -> Combination:
    """Return a key that is equal for combinations that one wheel could serve, if their CUDA versions allowed it."""
    takes_abi3 = not combination.python_version.free_threaded
    if abi == PythonAbi.PY3 or (abi == PythonAbi.ABI3 and takes_abi3):
        return replace(combination, cuda="", python="")
    return replace(combination, cuda="")


def _can_stand_in_for(older_build: SharedBuild, build: SharedBuild) -> bool:
    """Return whether the older build, once it is wrapped, can replace `build`.

    It cannot if it lacks one of `build`'s GPU architectures, or if `build` is for `latest`, whose major is unknown.
    """
    return build.cuda != LATEST and set(build.arch) <= set(older_build.arch)
