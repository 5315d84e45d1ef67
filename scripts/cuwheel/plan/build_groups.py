"""Put builds into jobs. With `group-pythons`, the builds that differ only in their Python share one.

They then run one after the other, and the later ones take from the compiler cache all that does not depend on Python.

`spec` is the parsed matrix file. A `SharedBuild` is one build, which may serve several combinations of versions. Its
recipe has its GPU architectures and its container. A label is a wheel's local version, which a `Scheme` chooses.
A build's `own_combination` has the system and versions that it is built with.
"""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass

from cuwheel.plan import labels, systems
from cuwheel.plan.labels import Scheme
from cuwheel.plan.matrix_spec import MatrixSpec
from cuwheel.plan.shared_builds import SharedBuild


@dataclass(frozen=True)
class BuildGroup:
    """The builds of one job, the oldest Python first."""

    builds: tuple[SharedBuild, ...]

    @property
    def first(self) -> SharedBuild:
        """Return the build that the job is named after. The others have its system, CUDA, torch and recipe."""
        return self.builds[0]

    @property
    def pythons(self) -> list[str]:
        """Return the Pythons of all its builds."""
        return list(dict.fromkeys(python for build in self.builds for python in build.pythons))


def group_into_jobs(builds: Iterable[SharedBuild], spec: MatrixSpec, scheme: Scheme) -> list[BuildGroup]:
    """Return the builds of each job, in the builds' own order."""
    builds_by_job: dict[Hashable, list[SharedBuild]] = {}
    for number, build in enumerate(builds):
        key: Hashable = number
        if groups_pythons(build, spec):
            key = _all_but_python(build, scheme)
        builds_by_job.setdefault(key, []).append(build)
    return [BuildGroup(tuple(sorted(members, key=_python_order))) for members in builds_by_job.values()]


def groups_pythons(build: SharedBuild, spec: MatrixSpec) -> bool:
    """Return whether a build may share its job. Windows has no compiler cache, so its job would only be longer."""
    return spec.group_pythons and build.own_combination.os != systems.WINDOWS


def _all_but_python(build: SharedBuild, scheme: Scheme) -> Hashable:
    """Return everything else that a job is told about its build."""
    python_of_image = build.pythons[0] if "{python}" in build.recipe.container.image else ""
    # `serves_older_cuda` means that the wheels must work with an older CUDA release than they are built with.
    versions = (build.own_combination.os, build.cuda, build.torch, tuple(build.cuda_majors), build.serves_older_cuda)
    return versions, build.recipe, labels.make_label(build, scheme), python_of_image


def _python_order(build: SharedBuild) -> tuple[int, bool]:
    version = build.own_combination.python_version
    return version.minor, version.free_threaded
