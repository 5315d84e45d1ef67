"""pip's settings, so that an index, proxy or certificate that works for pip works here too."""

import configparser
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cuwheel.errors import InputError


def read() -> dict[str, str]:
    """The options of `pip install`, from its files and then its variables."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        for path in filter(os.path.isfile, _files()):
            with contextlib.suppress(OSError):
                parser.read_string(_text(path.read_bytes()), str(path))
    except (configparser.Error, UnicodeDecodeError) as error:
        source = getattr(error, "source", "one of its files")
        raise InputError(f"pip's configuration cannot be read ({source}); try `pip config debug`") from None
    pairs = [pair for section in ("global", "install") if section in parser for pair in parser[section].items()]
    pairs += [(key[4:], value) for key, value in os.environ.items() if key.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value.strip() for key, value in pairs if value.strip()}


def _text(data: bytes) -> str:
    """On Windows, pip writes its files in the system's code page."""
    with contextlib.suppress(UnicodeDecodeError):
        return data.decode("utf-8-sig")
    return data.decode("mbcs" if sys.platform == "win32" else "utf-8")


def _files() -> Iterator[Path]:
    chosen = os.environ.get("PIP_CONFIG_FILE")
    if chosen == os.devnull:
        return
    if sys.platform == "win32":
        name, system = "pip.ini", [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
        user = [Path.home() / "pip", Path(os.environ.get("APPDATA", Path.home()), "pip")]
    else:
        shared = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        name, system = "pip.conf", [*(Path(folder, "pip") for folder in shared), Path("/etc")]
        user = [Path.home() / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "pip")]
    replaced = chosen and os.path.exists(chosen)
    yield from (folder / name for folder in (*system, *([] if replaced else user), Path(sys.prefix)))
    if chosen:
        yield Path(chosen)
