"""GPUs, and which device code runs on which."""

import functools
import re
from collections.abc import Iterable
from dataclasses import dataclass

from cuwheel.catalog.tables import table
from cuwheel.catalog.versions import numbers
from cuwheel.errors import InputError

ALL_MAJOR = "all-major"
_SPELLING = re.compile(r"(?:sm_?|compute_?)?(\d{1,2})\.?(\d)([af]?)(?:\+ptx|-real|-virtual)?", re.IGNORECASE)
_FIRST_WITH_SUFFIX = {"a": (12, 0), "f": (12, 9)}


@dataclass(frozen=True, order=True)
class Gpu:
    sm: int
    name: str = "GPU"
    driver: int = 0
    last_driver: int = 0
    tegra: bool = False
    cuda: str = "11.0"
    last_cuda: str = ""
    products: str = ""

    @property
    def arch(self) -> str:
        return f"sm_{self.sm}"

    def supported_by(self, driver: int) -> bool:
        return self.driver <= driver <= (self.last_driver or driver)

    def compiled_by(self, release: str, suffix: str = "") -> bool:
        """Whether the nvcc of a release, such as 12.6, has this target."""
        first = max(numbers(self.cuda), _FIRST_WITH_SUFFIX.get(suffix, ()))
        return first <= numbers(release)[:2] <= numbers(self.last_cuda or release)

    def accepts(self, kind: str, sm: int, suffix: str) -> bool:
        """Whether machine code (`sass`) or `ptx` for a target can run here."""
        if sm == self.sm:
            return True
        if suffix == "a" or sm > self.sm:
            return False
        if kind == "ptx" and not suffix:
            return True
        return sm // 10 == self.sm // 10 and not (self.tegra or gpu(sm).tegra)


@functools.cache
def known() -> dict[int, Gpu]:
    return {sm: Gpu(sm, **entry) for sm, entry in table("gpus").items()}


def gpu(sm: int) -> Gpu:
    return known().get(sm) or Gpu(sm)


def parse(text: str) -> Gpu:
    """`sm_80`, `80`, `8.0` and `8.0+PTX` all name the same GPU."""
    match = _SPELLING.fullmatch(text.strip())
    if match is None or int(match[1]) < 3:
        raise InputError(f"{text!r} is not a GPU architecture; write it as sm_80, 80 or 8.0")
    return gpu(int(match[1] + match[2]))


def of_product(text: str) -> Gpu | None:
    """The GPU that a name such as `H100` or `NVIDIA GeForce RTX 4090` stands for."""
    words = " ".join(re.findall(r"[a-z]*\d+[a-z]*|[a-z]+", re.sub(r"(?<=[rg]tx)(?=\w)", " ", text.lower())))
    matching = (one for one in known().values() if one.products and re.search(rf"\b({one.products})\b", words))
    return next(matching, None)


def suffix(text: str) -> str:
    """The `a` of `sm_90a`, or nothing."""
    match = _SPELLING.fullmatch(text.strip())
    return match[3].lower() if match else ""


def all_major(offered: Iterable[int]) -> list[Gpu]:
    """The first GPU of each generation, of those that have drivers and are no Jetson."""
    firsts = {sm // 10: gpu(sm) for sm in sorted(offered, reverse=True) if sm >= min(known()) and not gpu(sm).tegra}
    return sorted(firsts.values())
