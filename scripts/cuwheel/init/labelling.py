"""Foresee whether every wheel of a matrix gets a label, a local version such as `+cu128`, which PyPI refuses.

`cuwheel plan` knows that exactly, but may need the network. This reads only the plain cases, and says no when in doubt.
`matrix` is the matrix file's top-level table, with every value as text. `settings` are the project's [tool.cuwheel].

In the matrix, `combine` joins the builds for several CUDA versions into one wheel, and `build: once` makes one build
serve them all. With `torch-abi: stable`, one wheel serves every later torch. `latest-3` is the three newest torches.
"""

import re
from collections.abc import Mapping
from typing import Any

_SEVERAL_NEWEST = re.compile(r"latest-([2-9]|\d\d+)")
_WORD = re.compile(r"[^\s,;]+")


def labels_every_wheel(matrix: Mapping[str, Any], settings: Mapping[str, Any]) -> bool:
    """Return whether a template, or the need to tell several builds apart, gives all wheels a label."""
    label = str(matrix.get("label") or "").lower()
    is_combined = "combine" in matrix  # that takes the CUDA out of a label
    if label not in ("", "auto", "none") or settings.get("label"):
        return not is_combined and not settings.get("overrides")
    if label == "none" or settings.get("name_suffix"):
        return False

    torches = _list_words(matrix.get("torch"))
    if (len(torches) > 1 or any(map(_SEVERAL_NEWEST.fullmatch, torches))) and matrix.get("torch-abi") != "stable":
        return True
    majors = {version.partition(".")[0] for version in _list_words(matrix.get("cuda")) if version != "latest"}
    return len(majors) > 1 and matrix.get("build") != "once" and not is_combined


def _list_words(value: object) -> set[str]:
    entries = value if isinstance(value, list) else [value]
    return {word for entry in entries if isinstance(entry, str) for word in _WORD.findall(entry)}
