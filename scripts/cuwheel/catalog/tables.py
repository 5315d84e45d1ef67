"""Load the YAML tables in data/."""

import functools
from pathlib import Path
from typing import Any

DATA_FOLDER = Path(__file__).parent / "data"


@functools.cache
def load_table(name: str) -> Any:
    """Return the contents of data/NAME.yml."""
    import yaml  # only now, as `cuwheel --help` imports this module

    loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # the first is much faster, and some builds lack it
    return yaml.load((DATA_FOLDER / f"{name}.yml").read_bytes(), loader)
