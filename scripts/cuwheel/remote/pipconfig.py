"""Read pip's settings, so that an index, a proxy or a certificate that works for pip works for cuwheel too."""

import configparser
import locale
import os
import sys
from pathlib import Path

from cuwheel.errors import InputError


def read() -> dict[str, str]:
    """Return the options of `pip install`, such as `index-url`. A PIP_* variable wins over the files."""
    parser = configparser.RawConfigParser(strict=False)
    try:
        parser.read(_config_files(), encoding=locale.getpreferredencoding(False))  # as pip reads and writes them
    except (configparser.Error, UnicodeDecodeError) as error:
        source = getattr(error, "source", "one of its files")
        raise InputError(f"pip's configuration cannot be read ({source}); try `pip config debug`") from None
    entries: list[tuple[str, str]] = []
    for section in ("global", "install"):
        if section in parser:
            entries += parser[section].items()
    entries += [(name.removeprefix("PIP_"), value) for name, value in os.environ.items() if name.startswith("PIP_")]
    return {key.lower().replace("_", "-"): value.strip() for key, value in entries if value.strip()}


def _config_files() -> list[Path]:
    """Return the files that pip would read, each one winning over those before it. They need not exist."""
    named_file = os.environ.get("PIP_CONFIG_FILE")
    if named_file == os.devnull:
        return []
    if sys.platform == "win32":
        filename = "pip.ini"
        system_folders = [Path(os.environ.get("PROGRAMDATA", "C:/ProgramData"), "pip")]
        user_folders = [Path.home() / "pip", Path(os.environ.get("APPDATA", Path.home()), "pip")]
    else:
        filename = "pip.conf"
        xdg_folders = (os.environ.get("XDG_CONFIG_DIRS") or "/etc/xdg").split(os.pathsep)
        system_folders = [*(Path(folder, "pip") for folder in xdg_folders), Path("/etc")]
        user_folders = [Path.home() / ".pip", Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "pip")]
    if named_file and os.path.exists(named_file):
        user_folders = []
    files = [folder / filename for folder in (*system_folders, *user_folders, Path(sys.prefix))]
    if named_file:
        files.append(Path(named_file))
    return files
