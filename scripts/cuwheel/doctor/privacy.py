"""Make text fit to paste into a public bug report."""

import dataclasses
import os
import re
from collections.abc import Mapping
from typing import Any

from cuwheel.util.redaction import redact

_NAME_OF_A_SECRET = re.compile(r"TOKEN|SECRET|PASSW|CREDENTIAL|AUTH|(^|_)(KEY|PAT|PASS|DSN)($|_)|APIKEY", re.IGNORECASE)
_SHORTEST_SECRET = 6  # hiding a value such as `1` would garble the rest
_GPU_ID = re.compile(r"\b(GPU|MIG)-[0-9a-f-]{8,}")
_MATCHES_NOTHING = "(?!)"


class SecretScrubber:
    """Hides credentials in URLs, GPU ids, the home folder, and the values of `variables` named like secrets."""

    def __init__(self, variables: Mapping[str, str]) -> None:
        secrets = [
            value
            for name, value in variables.items()
            if _NAME_OF_A_SECRET.search(name) and len(value) >= _SHORTEST_SECRET
        ]
        self._secrets = sorted(secrets, key=len, reverse=True)  # longest first, since one secret may contain another
        self._home = _compile_home_pattern()

    def scrub_text(self, text: str) -> str:
        """Return text with nothing private in it."""
        for secret in self._secrets:
            text = text.replace(secret, "****")
        if os.name == "nt":
            home_placeholder = "%USERPROFILE%"
        else:
            home_placeholder = "~"
            # A suggested command must still work when it is pasted, and a shell does not expand a quoted ~.
            text = re.sub(rf"'{self._home.pattern}/", "~/'", text)
        text = self._home.sub(home_placeholder, redact(text))  # `redact` hides the credentials in URLs
        return _GPU_ID.sub(r"\1-****", text)

    def scrub_value(self, value: Any) -> Any:
        """Return a copy of a value with its strings scrubbed, also in lists, tuples, dataclasses and dict values."""
        if isinstance(value, str):
            return self.scrub_text(value)
        if isinstance(value, list | tuple):
            return type(value)(self.scrub_value(item) for item in value)
        if isinstance(value, dict):
            return {key: self.scrub_value(item) for key, item in value.items()}
        if dataclasses.is_dataclass(value) and not isinstance(value, type):
            names = [field.name for field in dataclasses.fields(value)]
            return dataclasses.replace(value, **{name: self.scrub_value(getattr(value, name)) for name in names})
        return value


def _compile_home_pattern() -> re.Pattern[str]:
    """Return a pattern for the user's home folder at the start of a path, with or without its links resolved."""
    home = os.path.expanduser("~")
    spellings = {folder for folder in (home, os.path.realpath(home)) if len(folder) > 1}  # a home of `/` is no secret
    any_spelling = "|".join(map(re.escape, sorted(spellings))) or _MATCHES_NOTHING
    if os.name == "nt":  # with either slash, doubled as in a repr, and in any letter case
        any_spelling = "(?i:" + any_spelling.replace(r"\\", r"[\\/]+") + ")"
    return re.compile(rf"(?<![\w.~/-])({any_spelling})(?![\w.-])")
