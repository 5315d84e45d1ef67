"""What is known about CUDA and the platforms, as data. Each table in data/ names its source."""

import functools
from pathlib import Path
from typing import Any

import yaml

DATA = Path(__file__).parent / "data"


@functools.cache
def table(name: str) -> Any:
    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
    return yaml.load((DATA / f"{name}.yml").read_text("utf-8"), loader)


@functools.cache
def numbers(version: str) -> tuple[int, ...]:
    """`12.10` as (12, 10), for comparing. Parts that are not numbers are dropped."""
    return tuple(int(part) for part in version.split(".") if part.isdecimal())


def minor_of(version: str) -> str:
    """Return `12.6` for `12.6.3`."""
    return ".".join(map(str, numbers(version)[:2]))
