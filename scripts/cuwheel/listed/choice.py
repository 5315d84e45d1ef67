"""Choose the wheel for a machine among one project's offers, and work out what to pass to `pip install` for it.

The index's page does the same in index/page/choice.js. Change both together: tests/index/test_choice.py holds them to
one table of cases. An `Offer` is a wheel with the systems, Pythons and torches that it is for. A CUDA "major" is 12 for
CUDA 12.8.

An offer's `rank` is 0 for the best. In its `needs`, `gpus` gives the oldest driver for each architecture, and
`cuda_extras` lists the majors with an extra such as `cu12`. `releases.major_floor` gives a major's oldest driver.
"""

import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cuwheel.catalog import gpus, releases, torch
from cuwheel.catalog.versions import version_tuple
from cuwheel.listed.offers import Offer

NO_CUDA = "cpu"
_SYSTEM_OF_PYPIS_CUDA = "Linux x86-64"  # elsewhere, the torch on PyPI cannot be relied on to have CUDA
_LOCAL_HOSTS = ("localhost", "127.0.0.1", "::1")
# Distances from the wanted CUDA release, by which an older build wins over an unclear one, and that over a newer.
_UNCLEAR_CUDA = 100
_NEWER_CUDA = 200


@dataclass(frozen=True)
class Machine:
    """What is known of a user's machine. An empty field rules no wheel out."""

    system: str  # such as `Linux x86-64`
    python: str  # such as 3.12 or 3.13t
    glibc: int = 0  # the minor version: 28 for glibc 2.28
    torch: str = ""  # such as 2.9
    has_torch: bool = False  # that torch is installed already
    cuda: str = ""  # the CUDA of its torch, or that its user wants: 12.8, 12 or NO_CUDA. It is not the driver's.
    gpus: tuple[str, ...] = ()  # such as sm_90
    driver: int = 0  # the branch, such as 535


class Choice(NamedTuple):
    """The best offer for a machine, or else why there is none."""

    offer: Offer | None
    problem: str = ""


class _Criterion(NamedTuple):
    """One thing in which a wheel must suit a machine."""

    wanted: str  # what the machine has, in words
    fits: Callable[[Offer], bool]
    offered: Callable[[Offer], Iterable[str]]  # what a wheel is for instead, in words


def choose_wheel(offers: Sequence[Offer], machine: Machine) -> Choice:
    """Return the best of the offers that suit a machine. `offers` are in the order of `rank_wheel_offers`."""
    for criterion in _list_criteria(machine):
        fitting = list(filter(criterion.fits, offers))
        if not fitting:
            instead = dict.fromkeys(text for offer in offers for text in criterion.offered(offer))
            problem = f"There is no wheel for {criterion.wanted}."
            if instead:
                problem += f" The nearest are for {', '.join(instead)}."
            return Choice(None, problem)
        offers = fitting
    best_ranked = [offer for offer in offers if offer.rank == offers[0].rank]
    return Choice(min(best_ranked, key=lambda offer: _cuda_distance(offer.needs.cuda, machine.cuda)))


def find_mismatch(offer: Offer, machine: Machine) -> str:
    """Return the first thing about a machine that a wheel does not suit, such as `torch 2.9`, or an empty string."""
    return next((criterion.wanted for criterion in _list_criteria(machine) if not criterion.fits(offer)), "")


def list_install_arguments(
    offer: Offer, machine: Machine, *, index_url: str, torch_index_url: str = torch.INDEX_URL
) -> list[str]:
    """Return what follows `pip install`. `index_url` is the address of the index's folder, and ends in a slash."""
    name = offer.project + _choose_extra(offer, machine)
    address = urllib.parse.urljoin(index_url, offer.address)
    # The pin is a text such as `==1.0+cu128`. It is empty for a wheel that can be installed only by its address.
    requirements = [name + (offer.pin or f" @ {address}")]
    sources = ["--extra-index-url", f"{index_url}{offer.index_folder}/"] if offer.pin else []

    torch_minor = machine.torch or offer.default_torch
    if offer.torches and torch_minor:
        cuda = _find_cuda_that_pypi_lacks(offer, machine, torch_minor)
        if machine.torch or cuda or not offer.takes_later_torch:  # otherwise the torch that is there may stay
            requirements.append(f"torch=={torch_minor}.*")
        if cuda and not machine.has_torch:
            # Only torch's own page is named. From a whole index, uv would take its old copies of other packages too.
            sources += ["--find-links", f"{torch_index_url.rstrip('/')}/{torch.label_of_cuda(cuda)}/torch/"]

    parts = urllib.parse.urlsplit(index_url)
    if parts.scheme == "http" and parts.hostname not in _LOCAL_HOSTS:  # pip would pass it over
        sources += ["--trusted-host", parts.netloc]
    return requirements + sources


def list_recorded_gpus() -> list[gpus.Gpu]:
    """Return the GPUs of which an index records whether a wheel runs on them. Any other rules no wheel out."""
    return [gpu for gpu in gpus.common_gpus() if gpu.driver <= releases.driver_branches()[-1]]


def _list_criteria(machine: Machine) -> list[_Criterion]:
    recorded_archs = [gpu.arch for gpu in list_recorded_gpus()]
    archs = [arch for arch in machine.gpus if arch in recorded_archs]
    return [
        _Criterion(machine.system, lambda offer: machine.system in offer.systems, lambda offer: offer.systems),
        _Criterion(
            f"glibc 2.{machine.glibc}",
            lambda offer: not machine.glibc or offer.glibc <= machine.glibc,
            lambda offer: [f"glibc 2.{offer.glibc} or later"],
        ),
        _Criterion(
            f"Python {machine.python}",
            lambda offer: machine.python in offer.pythons,
            lambda offer: [f"Python {offer.pythons[0]}"],
        ),
        _Criterion(
            f"torch {machine.torch}",
            lambda offer: not machine.torch or offer.torches is None or machine.torch in offer.torches,
            lambda offer: [f"torch {offer.default_torch}"] if offer.default_torch else [],
        ),
        _Criterion(
            "the CPU alone" if machine.cuda == NO_CUDA else f"CUDA {machine.cuda}",
            lambda offer: _suits_cuda(offer, machine.cuda),
            lambda offer: [f"CUDA {offer.needs.cuda}"],
        ),
        _Criterion(
            f"a GPU with {' and '.join(archs)}",
            lambda offer: offer.needs.gpus is None or all(arch in offer.needs.gpus for arch in archs),
            lambda offer: offer.needs.gpus or (),
        ),
        _Criterion(
            f"driver {machine.driver}",
            lambda offer: not machine.driver or machine.driver >= _oldest_driver(offer, archs, machine.cuda),
            lambda offer: [f"driver {_oldest_driver(offer, archs, machine.cuda)} or later"],
        ),
    ]


def _suits_cuda(offer: Offer, cuda: str) -> bool:
    needs = offer.needs
    if not cuda or not needs.cuda:
        return True
    if cuda == NO_CUDA or version_tuple(cuda)[0] not in needs.cuda_majors:
        return False
    return "." not in cuda or version_tuple(cuda) >= version_tuple(needs.lowest_cuda)


def _oldest_driver(offer: Offer, archs: Iterable[str], cuda: str) -> int:
    """Return the oldest driver that runs a wheel on these GPUs, and with this CUDA if it can take several."""
    needs = offer.needs
    for_gpus = [(needs.gpus or {}).get(arch, 0) for arch in archs]
    for_cuda = [releases.major_floor(major) for major in needs.cuda_majors if major in version_tuple(cuda)[:1]]
    return max([needs.driver, *for_gpus, *for_cuda])


def _cuda_distance(built_with: str, wanted: str) -> int:
    """Return how far a wheel's CUDA is from the one that is wanted. 0 is the best."""
    if "." not in wanted:
        return 0
    wanted_major, wanted_minor = version_tuple(wanted)[:2]
    built = version_tuple(built_with)
    if len(built) < 2 or built[0] != wanted_major:
        return _UNCLEAR_CUDA
    if built[1] > wanted_minor:
        return _NEWER_CUDA + built[1] - wanted_minor
    return wanted_minor - built[1]


def _narrow_majors(majors: Sequence[int], machine: Machine) -> list[int]:
    """Return the major of a machine's CUDA, or else the majors that its driver runs, from among these."""
    if machine.cuda:
        return [major for major in majors if major in version_tuple(machine.cuda)[:1]]
    return [major for major in majors if not machine.driver or releases.major_floor(major) <= machine.driver]


def _choose_extra(offer: Offer, machine: Machine) -> str:
    """Return the extra that brings CUDA's libraries, such as `[cu12]`. There is none if torch brings them."""
    if offer.torches is not None:
        return ""
    majors = _narrow_majors(offer.needs.cuda_extras, machine)
    if not machine.cuda and not machine.driver:
        majors = majors[:1]  # the oldest runs with the most drivers
    return f"[cu{majors[-1]}]" if majors else ""


def _find_cuda_that_pypi_lacks(offer: Offer, machine: Machine, torch_minor: str) -> str:
    """Return the CUDA release of the torch to install with a wheel, or an empty string if PyPI's torch is the one."""
    if not offer.needs.cuda:
        return ""
    built_with = offer.needs.cuda if len(offer.needs.cuda_majors) == 1 else ""  # a wheel for several has no favourite
    preferred = [cuda for cuda in (machine.cuda, built_with) if "." in cuda]
    release = torch.known_releases().get(torch_minor)
    if release is None:
        return next(iter(preferred), "")
    majors = _narrow_majors(offer.needs.cuda_majors, machine)
    builds = release.aarch64 if machine.system.endswith("aarch64") else release.cuda
    usable = [cuda for cuda in builds if version_tuple(cuda)[0] in majors]
    cuda = next((cuda for cuda in (*preferred, release.pypi, *reversed(usable)) if cuda in usable), "")
    if cuda == release.pypi and machine.system == _SYSTEM_OF_PYPIS_CUDA:
        return ""
    return cuda
