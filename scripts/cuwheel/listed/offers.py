"""Turn an index's wheels into offers: plain lists of the systems, Pythons and torches that each wheel is for.

Both `cuwheel doctor` and the script of the index's page choose among these offers. All that takes knowledge of tags and
versions is worked out here, so the script needs none. A `ListedWheel` is a wheel's record in the index, and its `needs`
say what it needs of a machine. A "minor" is a series of torch's releases, such as 2.9.

A label is the local part of a wheel's version, such as `cu128`. A `Target` is a platform and a Python, and its `rank`
is None for a wheel whose tags do not fit it.

A wheel `is_misnamed` if its metadata has another local version than its file name.
"""

import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.version import Version

from cuwheel.catalog import platforms, torch
from cuwheel.catalog.versions import PythonVersion, version_tuple
from cuwheel.listed.manifest import ListedWheel, MachineNeeds
from cuwheel.wheel.target import OperatingSystem, Target, allows_python

SYSTEMS = {
    "Linux x86-64": (OperatingSystem.LINUX, "x86_64"),
    "Linux aarch64": (OperatingSystem.LINUX, "aarch64"),
    "Windows x86-64": (OperatingSystem.WINDOWS, "x86_64"),
    "Windows aarch64": (OperatingSystem.WINDOWS, "aarch64"),
}
# The versions that a wheel is tried against. They reach into the future, since an index outlives its last update.
PYTHONS = (*(f"3.{minor}" for minor in range(8, 21)), *(f"3.{minor}t" for minor in range(13, 21)))
TORCH_MINORS = (*(f"1.{minor}" for minor in range(10, 14)), *(f"2.{minor}" for minor in range(26)))
_ANY_GLIBC = 99  # as glibc 2.99, which is new enough for every wheel
_TORCH_PATCHES = range(4)
_CXX11_ABI_IN_LABEL = re.compile(r"cxx11\.?abi\.?(true|false)")  # as flash-attn labels its wheels
_OTHER_GPUS_IN_LABEL = re.compile(r"(?<![a-z])(rocm|hip|xpu|sycl|vulkan|metal|npu|cann)")
_FIRST_TORCH_WITH_CXX11_ABI = (2, 7)


@dataclass(frozen=True)
class Offer:
    """A wheel that can be recommended. The page's script reads these field names."""

    project: str
    version: str
    filename: str
    address: str  # its URL, which may be relative to the index's folder
    index_folder: str  # the subfolder that lists it, which is named after its label
    pin: str  # such as `==1.0+cu128`; empty if it can be installed only by its address
    systems: tuple[str, ...]  # keys of SYSTEMS
    glibc: int  # the oldest minor version of glibc 2 that it installs on; 0 if its tags do not say
    pythons: tuple[str, ...]
    torches: tuple[str, ...] | None  # the minors that it works with; None if it does not use torch
    default_torch: str  # the one for a user who has named none
    takes_later_torch: bool  # it works with every torch from some release on
    needs: MachineNeeds
    rank: int  # 0 for the best. Offers of one rank differ at most in their CUDA and their build.


def rank_wheel_offers(wheels: Iterable[ListedWheel]) -> list[Offer]:
    """Return an offer for each wheel that can be recommended, the best first."""
    offered = list(filter(_can_be_recommended, wheels))
    labelled_versions = {(wheel.name.name, wheel.name.version.public) for wheel in offered if wheel.name.version.local}
    offered.sort(key=lambda wheel: (_merit(wheel), _tie_breaker(wheel), wheel.filename), reverse=True)

    offers = []
    for rank, (_merit_of_all, equals) in enumerate(itertools.groupby(offered, key=_merit)):
        for wheel in equals:
            name = wheel.name
            systems, pythons = find_systems_and_pythons(wheel)
            torches = find_torches(wheel.needs.torch)
            offer = Offer(
                project=name.name,
                version=str(name.version),
                filename=wheel.filename,
                address=wheel.address,
                index_folder=wheel.index_folder,
                pin=_make_pin(wheel, has_labelled_twin=(name.name, str(name.version)) in labelled_versions),
                systems=systems,
                glibc=find_glibc(wheel),
                pythons=pythons,
                torches=torches,
                default_torch=_choose_default_torch(torches or ()),
                takes_later_torch=TORCH_MINORS[-1] in (torches or ()),
                needs=wheel.needs,
                rank=rank,
            )
            offers.append(offer)
    return offers


def find_systems_and_pythons(wheel: ListedWheel) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the systems and the Pythons that a wheel installs on. Both are empty for one such as macOS's."""
    name = wheel.name
    return _match_tags(f"{name.python}-{name.abi}-{name.platform}".lower(), wheel.requires_python)


def find_glibc(wheel: ListedWheel) -> int:
    """Return 28 for a wheel that needs glibc 2.28, or 0 if its tags name no glibc."""
    promised = [platforms.promised_glibc(tag.platform) or (0, 0) for tag in wheel.name.tags]
    return min(promised)[1]


@functools.cache
def find_torches(specifier: str | None) -> tuple[str, ...] | None:
    """Return the minors of which a specifier allows some release, oldest first. None stays None."""
    if specifier is None:
        return None
    try:
        allowed = SpecifierSet(re.sub(r"\+[^,]*", "", specifier))  # a pin may name one build, as in 2.9.1+cu128
    except InvalidSpecifier:
        return ()
    return tuple(
        minor for minor in TORCH_MINORS if any(allowed.contains(f"{minor}.{patch}") for patch in _TORCH_PATCHES)
    )


def name_system(target: Target) -> str:
    """Return the key of SYSTEMS for a target."""
    return next(name for name, system in SYSTEMS.items() if system == (target.system, target.machine))


@functools.cache
def _match_tags(tags: str, requires_python: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
    systems = []
    pythons = []
    for system, python in itertools.product(SYSTEMS, PYTHONS):
        target = _make_target(system, python)
        if allows_python(requires_python, target.python) and target.rank(f"any-0-{tags}.whl") is not None:
            systems.append(system)
            pythons.append(python)
    return tuple(dict.fromkeys(systems)), tuple(dict.fromkeys(pythons))


@functools.cache
def _make_target(system: str, python: str) -> Target:
    version = PythonVersion.parse(python)
    assert version is not None
    return Target(*SYSTEMS[system], version.dotted, glibc=_ANY_GLIBC, free_threaded=version.free_threaded)


def _can_be_recommended(wheel: ListedWheel) -> bool:
    """Rule out yanked wheels, PEP 825 variants, and builds for other makers' GPUs, which would pass for the CPU's."""
    is_for_other_gpus = _OTHER_GPUS_IN_LABEL.search(wheel.name.version.local or "")
    return wheel.yanked is None and not wheel.name.variant and not is_for_other_gpus


def _choose_default_torch(torches: Sequence[str]) -> str:
    """Return the newest minor. If there is no upper bound, return the newest that is known to exist."""
    if TORCH_MINORS[-1] not in torches:
        return torches[-1] if torches else ""
    known = [minor for minor in torches if minor in _known_torches()]
    return known[-1] if known else torches[0]


def _merit(wheel: ListedWheel) -> tuple[object, ...]:
    """Return what makes one wheel better than another, whatever the machine. The greater is the better."""
    version = wheel.name.version
    without_label = Version(version.public)
    default_torch = _choose_default_torch(find_torches(wheel.needs.torch) or ())
    uses_gpu = bool(wheel.needs.cuda)
    return uses_gpu, not version.is_prerelease, without_label, version_tuple(default_torch)


def _tie_breaker(wheel: ListedWheel) -> tuple[object, ...]:
    """Prefer the C++ ABI and the CUDA of torch's build on PyPI, then the newest CUDA, then the highest build tag."""
    default_torch = _choose_default_torch(find_torches(wheel.needs.torch) or ())
    has_usual_abi = True
    if match := _CXX11_ABI_IN_LABEL.search(wheel.name.version.local or ""):
        has_usual_abi = (match[1] == "true") == (version_tuple(default_torch) >= _FIRST_TORCH_WITH_CXX11_ABI)
    release = _known_torches().get(default_torch)
    has_cuda_of_pypi = release is not None and release.pypi == wheel.needs.cuda
    build_number = re.match(r"\d*", "".join(wheel.name.stem.split("-")[2:]))
    assert build_number is not None
    return has_usual_abi, has_cuda_of_pypi, version_tuple(wheel.needs.cuda), int(build_number[0] or 0)


def _make_pin(wheel: ListedWheel, *, has_labelled_twin: bool) -> str:
    if wheel.is_misnamed:
        return ""
    if has_labelled_twin:  # `==1.0` would be satisfied by an installed 1.0+cu128
        return f"==={wheel.name.version}"
    return f"=={wheel.name.version}"


_known_torches = functools.cache(torch.known_releases)
