"""Parse and write an amount of disk, such as 20G."""

import re

from cuwheel.errors import InputError

_SIZE = re.compile(r"(?P<number>[0-9]{1,18}(?:\.[0-9]+)?) ?(?P<prefix>[kmgt]?)(?P<binary>i?)b?")
_EXPONENTS = {"": 0, "k": 1, "m": 2, "g": 3, "t": 4}
_NO_LIMIT = "none"


def parse_size(text: str, where: str) -> int | None:
    """Return the bytes in a size such as `500M`, `20 GB` or `1.5GiB`, or None for `none`. An error names `where`."""
    if text.strip().lower() == _NO_LIMIT:
        return None
    match = _SIZE.fullmatch(text.strip().lower())
    if match is None:
        raise InputError(f"{where}: {text!r} is not a size; give one such as 500M or 20G, or {_NO_LIMIT}")
    base = 1024 if match["binary"] else 1000
    return int(float(match["number"]) * base ** _EXPONENTS[match["prefix"]])


def format_size(size: int) -> str:
    """Return bytes in the largest unit that fits, such as `1.5 GB`."""
    for unit, unit_size in (("GB", 10**9), ("MB", 10**6), ("kB", 10**3)):
        if size >= unit_size:
            return f"{size / unit_size:.1f} {unit}"
    return f"{size} B"
