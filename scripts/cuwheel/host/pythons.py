"""Find the Pythons to build for."""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog.versions import numbers
from cuwheel.config.index_options import IndexOptions
from cuwheel.errors import InputError, MachineError
from cuwheel.host import conda_prefixes
from cuwheel.util import process

_VERSION = re.compile(r"(?:cp|py|python)?3\.?(\d+)(t?)")
_ASK = (
    "import os, sys, sysconfig as s; print('cuwheel', '%d.%d' % sys.version_info[:2],"
    " int(bool(s.get_config_var('Py_GIL_DISABLED'))), int(os.path.isfile(s.get_path('include') + '/Python.h')),"
    " sys.maxsize > 2**32)"
)


@dataclass(frozen=True)
class Python:
    path: str
    version: str
    free_threaded: bool = False
    has_headers: bool = True


def find(wanted: Sequence[str], options: IndexOptions, held: contextlib.ExitStack) -> list[Python]:
    """Oldest first, so that an abi3 wheel is built for the oldest."""
    found = [_one(text, options, held) for text in wanted or [process.base_python()]]
    return sorted(dict.fromkeys(found), key=lambda python: numbers(python.version))


def _one(text: str, options: IndexOptions, held: contextlib.ExitStack) -> Python:
    match = _VERSION.fullmatch(text.lower())
    if match is None or not 8 <= int(match[1]) < 100:
        if python := _ask(shutil.which(os.path.expanduser(text)) or ""):
            return python
        raise InputError(f"--python {text}: give a version such as 3.12, or the path of a 64-bit Python that runs")
    version, suffix = f"3.{match[1]}", match[2]
    for python in filter(None, map(_ask, _candidates(version, suffix))):
        if (python.version, python.free_threaded, python.has_headers) == (version, bool(suffix), True):
            return python
    specs = [f"python {version}.*" + " *_cp*t" * bool(suffix)]
    try:
        python_of_conda = _ask(process.python_in(held.enter_context(conda_prefixes.installed(specs, options))))
    except MachineError as error:
        raise MachineError(
            f"Python {text} with its headers is not installed, and conda-forge's cannot be had: {error}"
        ) from None
    if python_of_conda is None:
        raise MachineError(f"conda-forge's Python {text} does not run on this machine")
    return python_of_conda


def _candidates(version: str, suffix: str) -> Iterator[str]:
    """This one, those on PATH, a manylinux image's or the registry's, a runner's, and pyenv's and uv's."""
    name, tag = f"python{version}{suffix}", "cp" + version.replace(".", "")
    yield from (process.base_python(), shutil.which(name) or "")
    if sys.platform == "win32":
        yield from (shutil.which("python") or "", *_registered(version + suffix))
        program, pyenv, uv = f"{name if suffix else 'python'}.exe", "~/.pyenv/pyenv-win", "~/AppData/Roaming/uv/python"
    else:
        yield f"/opt/python/{tag}-{tag}{suffix}/bin/python"
        program, pyenv, uv = f"bin/{name}", "~/.pyenv", "~/.local/share/uv/python"
    homes = (
        (os.environ.get("RUNNER_TOOL_CACHE"), f"Python/{version}.*/*"),
        (os.environ.get("PYENV_ROOT", pyenv), f"versions/{version}.*"),
        (os.environ.get("UV_PYTHON_INSTALL_DIR", uv), f"cpython-{version}.*"),
    )
    for home, pattern in homes:
        yield from map(
            str, sorted(Path(os.path.expanduser(home)).glob(f"{pattern}/{program}"), reverse=True) if home else ()
        )


def _registered(tag: str) -> list[str]:
    """Those of python.org's installer, as PEP 514 records them."""
    found: list[str] = []
    if sys.platform == "win32":
        import winreg

        for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            with (
                contextlib.suppress(OSError),
                winreg.OpenKey(hive, rf"Software\Python\PythonCore\{tag}\InstallPath") as key,
            ):
                found.append(str(winreg.QueryValueEx(key, "ExecutablePath")[0]))
    return found


def _ask(path: str) -> Python | None:
    with contextlib.suppress(OSError):
        if path and (
            match := re.search(
                r"cuwheel (\S+) (\d) (\d) True", process.run([path, "-I", "-c", _ASK], timeout=60, logged=False).output
            )
        ):
            return Python(os.path.abspath(path), match[1], match[2] == "1", match[3] == "1")
    return None
