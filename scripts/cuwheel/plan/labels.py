"""Choose each build's label: the local version, as in 1.0+cu128torch2.9, that tells its wheels from the others'.

Wheels for two CUDA or torch releases have one file name unless something sets them apart. That may be the project's own
template for a label or for a suffix to its name. If it has none, or if they do not suffice, a label is added here.

`spec` is the parsed matrix file. A build's recipe has those templates, and a placeholder is a name in braces in one.
A `SharedBuild` is one build job, which may serve several combinations of versions. Its `own_combination` is the one
that it is built with, and its `cuda` is a version, `LATEST` or `CPU`.
"""

import re
from collections.abc import Callable, Sequence

from cuwheel.catalog import gpus, releases
from cuwheel.catalog.versions import LATEST, major_minor
from cuwheel.config.templates import Placeholders, validate_label_text
from cuwheel.plan.matrix_spec import MatrixSpec, TorchAbi, VersionLabelling
from cuwheel.plan.shared_builds import SharedBuild, system_and_python_of
from cuwheel.results.matrix import CPU
from cuwheel.wheel.labels import label_without_cuda_part

Scheme = Callable[[SharedBuild], str]  # returns what is added to a build's own label
_CUDA_IN_A_TEMPLATE = re.compile(r"cu(da)?\.?\{cuda(_major|_nodot)?\}")  # such as cu{cuda_nodot}
_KNOWN_ONLY_TO_THE_BUILD = ("{arch}", "{cxx11_abi}", "{project}")


def choose_scheme(matrices: Sequence[Sequence[SharedBuild]], spec: MatrixSpec) -> Scheme:
    """Return the shortest addition to the labels that gives the builds distinct names, or else the most exact one.

    `matrices` has several lists of builds, such as this run's and a full run's. One scheme must suit them all, but a
    name need only be distinct within its own list.
    """
    if spec.labelling == VersionLabelling.NONE:
        return _nothing
    schemes: list[Scheme] = [_nothing]
    if all(build.recipe.label for builds in matrices for build in builds):
        schemes += [_cuda, _torch]  # only the part that the project's own label lacks
    elif spec.torch_abi == TorchAbi.STABLE:  # one wheel serves all later torch releases too
        schemes.append(_cuda)
    schemes.append(_cuda_and_torch)
    for scheme in schemes:
        if not any(_collide(builds, scheme, spec) for builds in matrices):
            return scheme
    return _exact_cuda_and_torch


def make_label(build: SharedBuild, scheme: Scheme) -> str:
    """Return a build's label. It stays a template if only the build itself can know a placeholder's value."""
    template = _make_template(build, scheme)
    unknown = list(_KNOWN_ONLY_TO_THE_BUILD)
    if "." not in build.cuda:
        unknown += ["{cuda}", "{cuda_nodot}"]
    if build.cuda == LATEST:
        unknown.append("{cuda_major}")
    if not build.torch:
        unknown += ["{torch}", "{torch_nodot}"]
    label = guess_placeholders(build).fill(template, "label")  # this also refuses a misspelt placeholder
    validate_label_text(label, "label", example="cu{cuda_nodot}")  # refuses what cannot stand in a version
    if any(placeholder in template for placeholder in unknown):
        return template
    return label


def guess_name_suffix(build: SharedBuild) -> str:
    """Return what a build will probably add to the package's name."""
    return guess_placeholders(build).fill(build.recipe.name_suffix, "name-suffix")


def as_combined(label: str) -> str:
    """Return a build's label, which may be a template, as `cuwheel combine` leaves it: without the CUDA."""
    return label_without_cuda_part(_CUDA_IN_A_TEMPLATE.sub(CPU, label).lower())


def _collide(builds: Sequence[SharedBuild], scheme: Scheme, spec: MatrixSpec) -> bool:
    """Return whether two of the builds would make wheels of one name."""
    names = set()
    for build in builds:
        suffix = guess_name_suffix(build)
        label = guess_placeholders(build).fill(_make_template(build, scheme), "label")
        # The system and the Python decide a wheel's tags.
        names.add((system_and_python_of(build.own_combination, spec.abi), suffix, label))
    return len(names) < len(builds)


def _make_template(build: SharedBuild, scheme: Scheme) -> str:
    """Return the project's own label and the scheme's addition. Without CUDA, `cu{cuda_nodot}` becomes `cpu`."""
    own_label = build.recipe.label.removeprefix("+")
    if build.cuda == CPU:
        own_label = _CUDA_IN_A_TEMPLATE.sub(CPU, own_label)
    return ".".join(filter(None, (own_label, scheme(build))))


def guess_placeholders(build: SharedBuild) -> Placeholders:
    """Return the values that the build will probably have. `0` stands for one that cannot be guessed."""
    cuda = ""
    if build.cuda != CPU:
        cuda = releases.newest_release_within(build.cuda)
    python = build.own_combination.python_version.dotted
    archs = tuple(arch.removesuffix(gpus.WITH_PTX) for arch in build.arch)
    # The first four are the project, Python, CUDA and torch.
    return Placeholders("0", python, cuda, major_minor(build.torch) or "0", arch=archs or ("0",))


def _nothing(build: SharedBuild) -> str:
    return ""


def _cuda(build: SharedBuild) -> str:
    """Return `cu126` for CUDA 12.6.3, `cu12` for CUDA 12, and `cpu` for none."""
    if build.cuda == CPU:
        return CPU
    if build.cuda == LATEST:
        return "cu{cuda_nodot}"
    return "cu" + major_minor(build.cuda).replace(".", "")


def _torch(build: SharedBuild) -> str:
    if not build.torch:
        return ""
    return f"torch{major_minor(build.torch)}"


def _cuda_and_torch(build: SharedBuild) -> str:
    return _cuda(build) + _torch(build)


def _exact_cuda_and_torch(build: SharedBuild) -> str:
    """Return a label such as `cuda12.6.3.torch2.9.1`, for builds that differ only in a third number."""
    parts = [CPU if build.cuda == CPU else f"cuda{build.cuda}"]
    if build.torch:
        parts.append(f"torch{build.torch}")
    return ".".join(parts)
