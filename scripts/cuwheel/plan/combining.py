"""Say which builds of a matrix are joined into one wheel, if the matrix file has `combine: true`.

`spec` is the parsed matrix file. A `SharedBuild` is one build job, and its `own_combination` has the system and
versions that it is built with. A `Combining` tells a job about the combined wheel that its build is a part of.
"""

from collections.abc import Sequence

from cuwheel.config.choices import PythonAbi
from cuwheel.errors import InputError
from cuwheel.plan import labels
from cuwheel.plan.matrix_builder import id_of
from cuwheel.plan.matrix_spec import MatrixSpec, TorchAbi
from cuwheel.plan.shared_builds import SharedBuild, wheel_kind
from cuwheel.results.matrix import Combining


def plan_combining(builds: Sequence[SharedBuild], spec: MatrixSpec, *, first_wins: Sequence[str]) -> list[Combining]:
    """Return one combined wheel for each system, torch and Python. Its builds differ only in their CUDA."""
    if not spec.combine:
        return []
    builds_by_id: dict[str, list[SharedBuild]] = {}
    for build in builds:
        builds_by_id.setdefault(_combined_id(build, spec), []).append(build)

    combined_wheels = []
    for combined_id, parts in builds_by_id.items():
        if len(set(map(labels.guess_name_suffix, parts))) > 1:
            raise InputError("`combine` joins builds of one package, and `name-suffix` gives each a name of its own")
        py3_none = spec.abi == PythonAbi.PY3
        combined_wheels.append(Combining(combined_id, tuple(map(id_of, parts)), py3_none, tuple(first_wins)))
    return combined_wheels


def _combined_id(build: SharedBuild, spec: MatrixSpec) -> str:
    """Return an id such as `linux-torch2.9-py3.12`. It leaves out what one wheel serves all of."""
    system, python = wheel_kind(build.own_combination, spec.abi)
    id_parts = [system]
    if build.torch and spec.torch_abi != TorchAbi.STABLE:
        id_parts.append(f"torch{build.torch}")
    if python:
        id_parts.append(f"py{python}")
    return "-".join(id_parts)
