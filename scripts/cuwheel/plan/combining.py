"""Say which builds of a matrix are joined into one wheel, if the matrix file has `combine: true`.

`spec` is the parsed matrix file. A `SharedBuild` is one build, and its `own_combination` has the system and versions
that it is built with. A `BuildGroup` has the builds of one job.
A `Combining` tells a job about the combined wheel that its build is a part of.
"""

from collections.abc import Sequence

from cuwheel.config.choices import PythonAbi
from cuwheel.errors import InputError
from cuwheel.plan import labels
from cuwheel.plan.build_groups import BuildGroup, groups_pythons
from cuwheel.plan.matrix_builder import build_job_id
from cuwheel.plan.matrix_spec import MatrixSpec, TorchAbi
from cuwheel.plan.shared_builds import SharedBuild, system_and_python_of
from cuwheel.results.matrix import Combining


def plan_combining(groups: Sequence[BuildGroup], spec: MatrixSpec, *, first_wins: Sequence[str]) -> list[Combining]:
    """Return what is joined for each system, torch and Python. Its builds differ only in their CUDA.

    Where a job builds for several Pythons, one `Combining` has them all, and gives a wheel for each.
    `first_wins` are patterns for the files that may differ between the builds. The first build's copy is used.
    """
    if not spec.combine:
        return []
    groups_by_id: dict[str, list[BuildGroup]] = {}
    for group in groups:
        combined_id = _combined_id(group.first, spec, with_python=not groups_pythons(group.first, spec))
        groups_by_id.setdefault(combined_id, []).append(group)

    combined_wheels = []
    for combined_id, parts in groups_by_id.items():
        if len({labels.guess_name_suffix(build) for group in parts for build in group.builds}) > 1:
            raise InputError("`combine` joins builds of one package, and `name-suffix` gives each a name of its own")
        py3_none = spec.abi == PythonAbi.PY3
        combined_wheels.append(Combining(combined_id, tuple(map(build_job_id, parts)), py3_none, tuple(first_wins)))
    return combined_wheels


def list_first_parts(groups: Sequence[BuildGroup], spec: MatrixSpec) -> list[SharedBuild]:
    """Return the first build of each combined wheel."""
    if not spec.combine:
        return []
    first_parts: dict[str, SharedBuild] = {}
    for group in groups:
        for build in group.builds:
            first_parts.setdefault(_combined_id(build, spec, with_python=True), build)
    return list(first_parts.values())


def _combined_id(build: SharedBuild, spec: MatrixSpec, *, with_python: bool) -> str:
    """Return an id such as `linux-torch2.9-py3.12`. It leaves out what one wheel serves all of."""
    system, python = system_and_python_of(build.own_combination, spec.abi)
    id_parts = [system]
    # A wheel on the stable ABI serves every later torch too.
    if build.torch and spec.torch_abi != TorchAbi.STABLE:
        id_parts.append(f"torch{build.torch}")
    if python and with_python:
        id_parts.append(f"py{python}")
    return "-".join(id_parts)
