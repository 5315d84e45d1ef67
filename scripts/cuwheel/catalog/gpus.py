"""GPU architectures: how they are spelt, which CUDA and drivers serve them, and which device code runs on which.

An architecture's `sm` is its compute capability as one number, such as 86 for 8.6. Its tens are its generation. Code
may also have a suffix: `a` (sm_90a) runs on that architecture alone, and `f` on its family.

Device code is of two kinds: SASS is machine code for one generation, and PTX is intermediate code that the driver
compiles for the same or a newer GPU. A driver branch is the first number of a driver's version, such as 535.
"""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuwheel.catalog.releases import known_releases
from cuwheel.catalog.tables import load_table
from cuwheel.catalog.versions import version_tuple
from cuwheel.errors import InputError

ALL_MAJOR = "all-major"  # nvcc's name for the first architecture of each generation
WITH_PTX = "+PTX"  # torch's way to ask for PTX as well as machine code
_ARCHITECTURE = re.compile(
    r"(?:sm_?|compute_?)?(?P<major>\d{1,2})\.?(?P<minor>\d)(?P<suffix>[af]?)(?:\+ptx|-real|-virtual)?", re.IGNORECASE
)
_OLDEST_GENERATION = 3
_FIRST_CUDA_WITH_SUFFIX = {"a": (12, 0), "f": (12, 9)}


@dataclass(frozen=True, order=True)
class Gpu:
    """A GPU architecture, from data/gpus.yml. An architecture that the table lacks gets the default values."""

    sm: int
    name: str = "GPU"  # of its generation, such as Hopper
    driver: int = 0  # the first driver branch that supports it
    last_driver: int = 0  # the last driver branch that supports it; 0 while it is still supported
    tegra: bool = False  # a Jetson or DRIVE part, which shares no machine code with other GPUs
    cuda: str = "11.0"  # the first release whose nvcc compiles for it
    last_cuda: str = ""  # the last release whose nvcc compiles for it; empty while nvcc still does
    products: str = ""  # a regular expression for the names of its cards
    suffixes: str = ""  # those that its code may have, such as `af`
    rare: bool = False  # obsolete or in no computer; `all_major` omits it, as do reports unless it is asked for

    @property
    def arch(self) -> str:
        """Return its name as nvcc writes it, such as `sm_90`."""
        return f"sm_{self.sm}"

    def supported_by(self, driver: int) -> bool:
        """Return whether a driver branch, such as 535, supports it."""
        if self.last_driver and driver > self.last_driver:
            return False
        return driver >= self.driver

    def compiled_by(self, release: str, suffix: str = "") -> bool:
        """Return whether the nvcc of a release, such as 12.6, compiles for it with this suffix.

        A release that is newer than the table may have gained any architecture or suffix, and is taken to have it.
        """
        version = version_tuple(release)[:2]
        if self.last_cuda and version > version_tuple(self.last_cuda):
            return False
        if version > version_tuple(known_releases()[-1]):
            return True
        if self.sm not in known_gpus() or suffix not in self.suffixes:
            return False
        return version >= max(version_tuple(self.cuda), _FIRST_CUDA_WITH_SUFFIX.get(suffix, ()))

    def accepts(self, kind: str, sm: int, suffix: str) -> bool:
        """Return whether code that was compiled for `sm` and `suffix` runs here. `kind` is `sass` or `ptx`."""
        if sm == self.sm:
            return True
        if suffix == "a" or sm > self.sm:
            return False
        if kind == "ptx" and not suffix:
            return True
        is_same_generation = sm // 10 == self.sm // 10
        return is_same_generation and not self.tegra and not gpu(sm).tegra


@functools.cache
def known_gpus() -> dict[int, Gpu]:
    """Return the architectures of the table, by `sm`."""
    return {sm: Gpu(sm, **entry) for sm, entry in load_table("gpus").items()}


def common_gpus() -> list[Gpu]:
    """Return the architectures that a wheel's users are likely to have."""
    return [architecture for architecture in known_gpus().values() if not architecture.rare]


def gpu(sm: int) -> Gpu:
    """Return the architecture with this number, whether or not the table has it."""
    return known_gpus().get(sm) or Gpu(sm)


def parse(text: str) -> Gpu:
    """Return the architecture that a user named. `sm_80`, `80`, `8.0` and `8.0+PTX` are all the same.

    The `a` of `sm_90a` is accepted and dropped. `suffix` returns it.
    """
    match = _ARCHITECTURE.fullmatch(text.strip())
    if match is None or int(match["major"]) < _OLDEST_GENERATION:
        raise InputError(f"{text!r} is not a GPU architecture; write it as sm_80, 80 or 8.0")
    return gpu(int(match["major"] + match["minor"]))


def suffix(text: str) -> str:
    """Return the `a` of `sm_90a`, or an empty string."""
    match = _ARCHITECTURE.fullmatch(text.strip())
    if match is None:
        return ""
    return match["suffix"].lower()


def asks_for_ptx(text: str) -> bool:
    """Return whether an architecture is spelt as `8.0+PTX` is."""
    return text.strip().upper().endswith(WITH_PTX)


def gpu_for_product_name(text: str) -> Gpu | None:
    """Return the architecture of a card such as `H100` or `NVIDIA GeForce RTX 4090`, or None."""
    spaced = re.sub(r"(?<=[rg]tx)(?=\w)", " ", text.lower())  # rtx4090 is rtx 4090
    words = " ".join(re.findall(r"[a-z]*\d+[a-z]*|[a-z]+", spaced))
    for architecture in known_gpus().values():
        if architecture.products and re.search(rf"\b({architecture.products})\b", words):
            return architecture
    return None


def all_major(offered: Iterable[int]) -> list[Gpu]:
    """Return the first architecture of each generation that an nvcc offers, except Jetsons and obsolete GPUs."""
    first_by_generation: dict[int, Gpu] = {}
    for sm in sorted(offered):
        if not gpu(sm).rare and not gpu(sm).tegra:
            first_by_generation.setdefault(sm // 10, gpu(sm))
    return list(first_by_generation.values())
