"""Load the YAML tables in data/."""

import functools
from pathlib import Path
from typing import Any

import yaml

DATA = Path(__file__).parent / "data"
_YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the first is much faster, and some builds lack it


@functools.cache
def table(name: str) -> Any:
    """Return the contents of data/NAME.yml."""
    return yaml.load((DATA / f"{name}.yml").read_bytes(), _YAML_LOADER)
