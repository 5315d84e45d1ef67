"""Choose what a project is first built for. Each choice is the one most likely to work, and the user can widen it.

The choices go into the matrix file, which lists what CI builds and tests. An empty choice is left out of it, so that
the project's own [tool.cuwheel] decides.

A `ProjectSurvey` holds the facts that were read from the project's files. Its `settings` are that [tool.cuwheel]. Its
`torch` is the versions of torch that the project allows, or None if it is not built against torch.
"""

from dataclasses import dataclass

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import Version

from cuwheel.catalog import gpus, libraries, torch
from cuwheel.catalog.versions import LATEST, version_tuple
from cuwheel.errors import InputError
from cuwheel.init.survey import ProjectSurvey
from cuwheel.wheel.target import allows_python

_USUAL_PYTHONS = ("3.10", "3.11", "3.12", "3.13", "3.14")
_OTHER_PYTHONS = ("3.15", "3.9", "3.8")  # for a project that allows none of the usual
_PREFERRED_PYTHON = "3.12"  # every torch from 2.2 on has it
# 12.8 is the first with Blackwell. Its wheels need only driver 525, and where safe are made to work with 13 too.
_CUDA_BY_MAJOR = {11: "11.8", 12: "12.8", 13: "13.0"}
_USUAL_MAJOR = 12
_MAJOR_OF_PLAIN_NAMES = 13  # from which on NVIDIA's packages have no suffix such as -cu12
# One for each generation that CUDA 13 still has. Much of today's CUDA code does not compile for older ones.
_ARCHITECTURES = ("sm_75", "sm_80", "sm_90", "sm_100", "sm_120")
_FIRST_TORCH_WITH_BLACKWELL = (2, 8)  # on PyPI; an older one is taken to have the CUDA below
_CUDA_OF_OLD_TORCH = "12.1"
_TORCH_COUNT = 2
_NEWEST_TORCHES = f"{LATEST}-{_TORCH_COUNT}"  # in a matrix file, `latest-2` means the two newest versions at each run


@dataclass(frozen=True)
class Defaults:
    """The first systems and versions that the matrix file lists, and the GPUs to compile for."""

    systems: tuple[str, ...]
    cuda: str
    torch: tuple[str, ...]  # oldest first
    pythons: tuple[str, ...]
    arch: tuple[str, ...]

    @property
    def one_python(self) -> str:
        """Return the Python for the runs that try only one."""
        if _PREFERRED_PYTHON in self.pythons:
            return _PREFERRED_PYTHON
        return self.pythons[-1]

    @property
    def one_torch(self) -> str:
        """Return the torch for the runs that try only one."""
        return self.torch[-1].replace(_NEWEST_TORCHES, LATEST)


def choose_defaults(survey: ProjectSurvey) -> Defaults:
    """Return the choices for a project."""
    systems = ["linux"]
    if survey.declares_windows:
        systems.append("windows")
    cuda = ""
    torches: tuple[str, ...] = ()
    if survey.torch is None:
        cuda = _choose_cuda(survey)
    elif not survey.chooses_torch:  # its own settings or sources may already decide on one torch
        torches = _choose_torches(survey.torch)
    pythons = _choose_pythons(survey, follows_torch=any(version.startswith(LATEST) for version in torches))
    return Defaults(tuple(systems), cuda, torches, pythons, _choose_arch(survey, cuda, torches))


def _choose_cuda(survey: ProjectSurvey) -> str:
    """Return a CUDA release of the oldest major that the dependencies imply, or "" if the settings choose the CUDA.

    Only one release is chosen, since wheels for several would need local versions such as +cu128 to tell them apart.
    """
    if any(survey.settings.get(name) for name in ("cuda", "lock", "majors", "cpu_only")):
        return ""
    majors = []
    for requirement in survey.declared.dependencies:
        name = canonicalize_name(requirement.name)
        # A component is the set of NVIDIA's libraries in one package. It is None for any other package.
        component = libraries.component_of(name)
        major_in_name = libraries.labelled_major(name)  # the 12 of nvidia-cublas-cu12
        if major_in_name and major_in_name in _CUDA_BY_MAJOR:
            majors.append(major_in_name)
        elif component and not component.addon:  # a part of the toolkit, unlike an add-on such as cuDNN
            majors.append(_MAJOR_OF_PLAIN_NAMES)
    major = min(majors, default=_USUAL_MAJOR)
    return _CUDA_BY_MAJOR[major]


def _choose_torches(allowed: SpecifierSet) -> tuple[str, ...]:
    """Return the pinned version of torch, or else the newest minor versions that are allowed.

    If there is no upper limit, return `latest-2` or `latest` instead, so that the matrix follows torch's releases.
    """
    for clause in allowed:
        if clause.operator == "==" and not clause.version.endswith("*"):
            major, minor, micro = (*Version(clause.version).release, 0, 0)[:3]
            return (f"{major}.{minor}.{micro}",)
    major, newest_minor = max(map(version_tuple, torch.known_builds()))
    minors = [f"{major}.{minor}" for minor in range(newest_minor + 1)]
    # The number 99 stands for any late release of a series.
    allowed_minors = [minor for minor in minors if f"{minor}.0" in allowed or f"{minor}.99" in allowed]
    has_upper_limit = f"{major}.99" not in allowed
    if has_upper_limit:
        return tuple(allowed_minors[-_TORCH_COUNT:])
    if allowed_minors[-_TORCH_COUNT:] == minors[-_TORCH_COUNT:]:
        return (_NEWEST_TORCHES,)
    return (LATEST,)


def _choose_pythons(survey: ProjectSurvey, follows_torch: bool) -> tuple[str, ...]:
    """Return the usual Pythons that `requires-python` allows, or those of them that the classifiers name.

    With `follows_torch`, the matrix takes the latest torch. The classifiers are then ignored, since that torch may
    support none of the Pythons that they name.
    """
    if survey.settings.get("pythons"):
        return ()
    declared = survey.declared
    allowed = [python for python in _USUAL_PYTHONS if allows_python(declared.requires_python, python)]
    named = [python for python in allowed if f"Programming Language :: Python :: {python}" in declared.classifiers]
    if named and not follows_torch:
        return tuple(named)
    if allowed:
        return tuple(allowed)
    for python in _OTHER_PYTHONS:
        if allows_python(declared.requires_python, python):
            return (python,)
    raise InputError(f"the project requires Python {declared.requires_python}, and cuwheel builds for 3.8 to 3.15")


def _choose_arch(survey: ProjectSurvey, cuda: str, torches: tuple[str, ...]) -> tuple[str, ...]:
    """Return the architectures that every build's nvcc has, or none for a build that names its own."""
    if survey.names_architectures:
        return ()
    oldest_cuda = cuda or _CUDA_BY_MAJOR[_USUAL_MAJOR]
    if torches and not torches[0].startswith(LATEST) and version_tuple(torches[0]) < _FIRST_TORCH_WITH_BLACKWELL:
        oldest_cuda = _CUDA_OF_OLD_TORCH
    return tuple(arch for arch in _ARCHITECTURES if gpus.parse(arch).compiled_by(oldest_cuda))
