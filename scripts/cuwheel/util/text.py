"""Parse what people type and save (text files, TOML, yes and no), and make short phrases for messages.

`cuwheel --help` imports this module, so the parsers are imported where they are used.
"""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from cuwheel.errors import InputError

_TRUE_WORDS = ("1", "true", "yes", "on")
_FALSE_WORDS = ("0", "false", "no", "off")


def read_text(path: Path) -> str:
    """Return the text of a file as editors and PowerShell save it: UTF-8 or UTF-16, with any byte-order mark."""
    import json

    try:
        data = path.read_bytes()
        return data.decode(json.detect_encoding(data))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def is_utf16(path: Path) -> bool:
    """Return whether there is a file at `path` that is UTF-16, which other tools refuse."""
    import json

    return path.is_file() and json.detect_encoding(path.read_bytes()).startswith("utf-16")


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """Return a TOML document. A number with a point stays text, since 3.10 and 12.10 are versions."""
    if sys.version_info >= (3, 11):
        import tomllib
    else:
        import tomli as tomllib

    try:
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Return a TOML file, as `parse_toml` does."""
    return parse_toml(read_text(path), str(path))


def is_true(text: str) -> bool:
    """Return whether a text is one of the words for yes."""
    return text.strip().lower() in _TRUE_WORDS


def parse_boolean(value: object, where: str) -> bool:
    """Return a word such as `yes` or `false` as a bool. Anything else is an error that names `where`."""
    if str(value).strip().lower() not in (*_TRUE_WORDS, *_FALSE_WORDS):
        raise InputError(f"{where} must be true or false, not {value!r}")
    return is_true(str(value))


def did_you_mean(word: str, known: Sequence[str]) -> str:
    """Return `did you mean X?` for a misspelt word, or else the list of the known ones."""
    import difflib

    by_lower_case = {name.lower(): name for name in known}
    close_matches = difflib.get_close_matches(word.lower(), by_lower_case, n=1)
    if close_matches:
        return f"did you mean {by_lower_case[close_matches[0]]}?"
    return f"the choices are {', '.join(known)}"


def count_with_noun(number: int, noun: str) -> str:
    """Return `1 wheel`, `2 wheels` or `2 libraries`."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{number} {noun[:-1]}ies"
    if noun.endswith("ss"):
        return f"{number} {noun}es"
    return f"{number} {noun}s"


def list_first_few(names: tuple[str, ...] | list[str], most: int = 3) -> str:
    """Return the first few names and a count of the rest: `a, b, c and 2 more`."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most} more"
    return listed
