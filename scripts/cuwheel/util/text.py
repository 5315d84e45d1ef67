"""What people type and save: text files in their usual encodings, TOML, yes and no, and a misspelt word."""

import difflib
import sys
from pathlib import Path
from typing import Any

from cuwheel.errors import InputError

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_UTF16 = (b"\xff\xfe", b"\xfe\xff")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(("0", "false", "no", "off"), False)


def read_text(path: Path) -> str:
    """A text file as editors and PowerShell save it."""
    try:
        data = path.read_bytes()
        return data.decode("utf-16" if data[:2] in _UTF16 else "utf-8-sig")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text (byte {error.start}); save it as UTF-8") from None


def is_utf16(path: Path) -> bool:
    return path.is_file() and path.read_bytes()[:2] in _UTF16


def parse_toml(text: str, source: str) -> dict[str, Any]:
    """A number with a point stays as it was typed, since 3.10 and 12.10 are versions."""
    try:
        return tomllib.loads(text, parse_float=str)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is not valid TOML: {error}") from None


def read_toml(path: Path) -> dict[str, Any]:
    return parse_toml(read_text(path), str(path))


def suggestion(word: str, known: list[str]) -> str:
    spellings = {name.lower(): name for name in known}
    close = difflib.get_close_matches(word.lower(), spellings, 1)
    return f"did you mean {spellings[close[0]]}?" if close else f"the choices are {', '.join(known)}"


def boolean(value: object, where: str) -> bool:
    if (word := str(value).strip().lower()) not in _BOOLEANS:
        raise InputError(f"{where} must be true or false, not {value!r}")
    return _BOOLEANS[word]


def counted(number: int, noun: str) -> str:
    """Return `1 wheel`, `2 wheels` or `2 libraries`."""
    if number == 1:
        return f"1 {noun}"
    if noun.endswith("y"):
        return f"{number} {noun[:-1]}ies"
    return f"{number} {noun}s"


def abbreviated(names: tuple[str, ...] | list[str], most: int = 3) -> str:
    """Return the first few names and a count of the rest: `a, b, c and 2 more`."""
    listed = ", ".join(names[:most])
    if len(names) > most:
        return f"{listed} and {len(names) - most} more"
    return listed
