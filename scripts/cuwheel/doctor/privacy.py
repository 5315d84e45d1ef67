"""Make a result fit to paste into a public bug report."""

import dataclasses
import os
import re
from collections.abc import Callable
from typing import Any

from cuwheel.results import Result
from cuwheel.util.redaction import redact

_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)(KEY|PAT|PASS|DSN)($|_)|APIKEY", re.IGNORECASE)
_SHORTEST = 6  # hiding a value such as `1` would garble the rest
_GPU_ID = re.compile(r"\b(GPU|MIG)-[0-9a-f-]{8,}")


def scrubber() -> Callable[[str], str]:
    """It hides credentials in addresses, the values of variables that are named like secrets, GPU ids and the home."""
    secrets = sorted(
        (v for k, v in os.environ.items() if _SECRET.search(k) and len(v) >= _SHORTEST), key=len, reverse=True
    )
    homes = {
        folder for folder in (os.path.expanduser("~"), os.path.realpath(os.path.expanduser("~"))) if len(folder) > 1
    }
    spelt, windows = "|".join(map(re.escape, sorted(homes))) or "(?!)", os.name == "nt"
    if windows:  # with either slash, doubled as in a repr, and in any letter case
        spelt = "(?i:" + spelt.replace(r"\\", r"[\\/]+") + ")"
    home = re.compile(rf"(?<![\w.~/-])({spelt})(?![\w.-])")

    def clean(text: str) -> str:
        for secret in secrets:
            text = text.replace(secret, "****")
        # A cure must still work when it is pasted, and a shell does not expand a quoted ~.
        text = text if windows else re.sub(rf"'{home.pattern}/", "~/'", text)
        return _GPU_ID.sub(r"\1-****", home.sub("%USERPROFILE%" if windows else "~", redact(text)))

    return clean


def scrub(result: Result) -> None:
    clean = scrubber()
    for field in dataclasses.fields(result):
        setattr(result, field.name, _each_text(getattr(result, field.name), clean))


def _each_text(value: Any, clean: Callable[[str], str]) -> Any:
    if isinstance(value, str):
        return clean(value)
    if isinstance(value, list | tuple):
        return type(value)(_each_text(item, clean) for item in value)
    if isinstance(value, dict):
        return {key: _each_text(item, clean) for key, item in value.items()}
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return dataclasses.replace(
            value, **{f.name: _each_text(getattr(value, f.name), clean) for f in dataclasses.fields(value)}
        )
    return value
