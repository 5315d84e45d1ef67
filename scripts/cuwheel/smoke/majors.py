"""The other CUDA majors that a wrapped wheel spans, besides the one that its first environment gave it."""

from collections.abc import Iterable

from cuwheel.catalog import releases, wrapping
from cuwheel.results import Mapped
from cuwheel.wheel.facts import WheelFacts

USE = "CUWHEEL_USE"  # the variable that holds a wrapper to one major


def spanned(wheel: WheelFacts) -> list[int]:
    """Return the majors that the wheel's wrappers choose among and that it has an extra for, newest first."""
    majors = {int(major) for wrapped in wheel.wrapped for major in wrapped.spans}
    return sorted((major for major in majors if wrapping.extra(major) in wheel.listing.extras), reverse=True)


def loaded(mapped: Iterable[Mapped]) -> set[int]:
    """Return the majors of NVIDIA's packages that these libraries came from."""
    majors = (releases.package_major(one.package, one.version or "0") for one in mapped if one.package)
    return set(filter(None, majors))
