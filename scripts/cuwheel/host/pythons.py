"""Find the Pythons to build for: on this machine or, failing that, on conda-forge.

A Python that cannot be had is a MachineError: this machine or its network is at fault, and not the project.
"""

import contextlib
import os
import re
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.catalog.versions import PythonVersion, version_tuple
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.errors import InputError, MachineError
from cuwheel.host import conda_prefixes
from cuwheel.util import process

# Prints a line such as `cuwheel 3.13 0 1 True`: the version, free-threaded, has Python.h, and is 64-bit.
_DESCRIBE_YOURSELF = (
    "import os, sys, sysconfig as s; print('cuwheel', '%d.%d' % sys.version_info[:2],"
    " int(bool(s.get_config_var('Py_GIL_DISABLED'))), int(os.path.isfile(s.get_path('include') + '/Python.h')),"
    " sys.maxsize > 2**32)"
)
_DESCRIPTION = re.compile(r"cuwheel (?P<version>\S+) (?P<free_threaded>\d) (?P<has_headers>\d) True")
_TIMEOUT = 60  # seconds for an interpreter to answer


@dataclass(frozen=True)
class Python:
    """A 64-bit interpreter that runs on this machine."""

    path: str
    version: str  # such as 3.13
    free_threaded: bool = False
    has_headers: bool = True

    @property
    def name(self) -> str:
        """Return its version as users type it, which is `3.13t` for a free-threaded build."""
        if self.free_threaded:
            return f"{self.version}t"
        return self.version


def find(wanted: Sequence[str], options: PackageSourceOptions, held: contextlib.ExitStack) -> list[Python]:
    """Return the interpreter for each version or path in `wanted`, or the running Python if `wanted` is empty.

    The oldest comes first, so that an abi3 wheel is built for the oldest Python. A Python from conda-forge lives in
    cuwheel's cache, and is locked against deletion until `held` is closed.
    """
    # The base Python is the one that cuwheel runs on, outside any virtual environment.
    requests = wanted or [process.base_python()]
    found = [_find_one(request, options, held) for request in requests]
    return sorted(dict.fromkeys(found), key=lambda python: version_tuple(python.version))


def _find_one(request: str, options: PackageSourceOptions, held: contextlib.ExitStack) -> Python:
    """Return the interpreter for one value of --python."""
    version = PythonVersion.parse(request)
    # A micro version such as 3.12.4 is no build target, since cuwheel cannot choose one.
    if version is None or not version.is_build_target:
        return _find_by_path(request)
    return _find_installed(version) or _install_from_conda(version, request, options, held)


def _find_by_path(request: str) -> Python:
    """Return the interpreter at a path, or with a name on PATH."""
    python = _inspect(shutil.which(os.path.expanduser(request)) or "")
    if python is None:
        raise InputError(f"--python {request}: give a version such as 3.12, or the path of a 64-bit Python that runs")
    return python


def _find_installed(version: PythonVersion) -> Python | None:
    """Return the first interpreter on this machine that is of this version and has its headers."""
    for path in _list_candidates(version):
        python = _inspect(path)
        if python is None or not python.has_headers:
            continue
        if python.version == version.dotted and python.free_threaded == version.free_threaded:
            return python
    return None


def _install_from_conda(
    version: PythonVersion, request: str, options: PackageSourceOptions, held: contextlib.ExitStack
) -> Python:
    """Return conda-forge's Python of this version. Errors name it by `request`, as the user typed it."""
    spec = f"python {version.dotted}.*"
    if version.free_threaded:
        spec += " *_cp*t"  # a pattern for conda's build string, which ends in `_cp313t` or the like if free-threaded
    try:
        prefix = held.enter_context(conda_prefixes.install_and_hold([spec], options))
        python = _inspect(process.python_in(prefix))
    except MachineError as error:
        raise MachineError(
            f"Python {request} with its headers is not installed, and conda-forge's cannot be had: {error}"
        ) from None
    if python is None:
        raise MachineError(f"conda-forge's Python {request} does not run on this machine")
    return python


def _list_candidates(version: PythonVersion) -> Iterator[str]:
    """Yield the paths where a version may be, the best first. A path may be empty, absent, or another version's."""
    yield process.base_python()
    yield shutil.which(f"python{version}") or ""
    if sys.platform == "win32":
        yield shutil.which("python") or ""
        yield from _read_registry(version)
    else:
        python_tag = f"cp3{version.minor}"
        abi_tag = f"{python_tag}t" if version.free_threaded else python_tag
        yield f"/opt/python/{python_tag}-{abi_tag}/bin/python"  # in a manylinux image
    yield from _list_managed_pythons(version)


def _list_managed_pythons(version: PythonVersion) -> Iterator[str]:
    """Yield the interpreters of this version in a GitHub runner's tool cache, and those of pyenv and of uv."""
    if sys.platform == "win32":
        program = f"python{version}.exe" if version.free_threaded else "python.exe"
        default_pyenv_folder = "~/.pyenv/pyenv-win"
        default_uv_folder = "~/AppData/Roaming/uv/python"
    else:
        program = f"bin/python{version}"
        default_pyenv_folder = "~/.pyenv"
        default_uv_folder = "~/.local/share/uv/python"
    folders_and_patterns = (
        (os.environ.get("RUNNER_TOOL_CACHE"), f"Python/{version.dotted}.*/*"),
        (os.environ.get("PYENV_ROOT", default_pyenv_folder), f"versions/{version.dotted}.*"),
        (os.environ.get("UV_PYTHON_INSTALL_DIR", default_uv_folder), f"cpython-{version.dotted}.*"),
    )
    for folder, pattern in folders_and_patterns:
        if folder:
            paths = Path(os.path.expanduser(folder)).glob(f"{pattern}/{program}")
            yield from map(str, sorted(paths, reverse=True))


def _read_registry(version: PythonVersion) -> list[str]:
    """Return the interpreters of python.org's Windows installer, as PEP 514 records them."""
    paths: list[str] = []
    if sys.platform == "win32":
        import winreg

        key_name = rf"Software\Python\PythonCore\{version}\InstallPath"
        for hive in (winreg.HKEY_CURRENT_USER, winreg.HKEY_LOCAL_MACHINE):
            with contextlib.suppress(OSError), winreg.OpenKey(hive, key_name) as key:
                path, _ = winreg.QueryValueEx(key, "ExecutablePath")
                paths.append(str(path))
    return paths


def _inspect(path: str) -> Python | None:
    """Run an interpreter to learn what it is. Return None unless it is a 64-bit Python that runs."""
    if not path:
        return None
    try:
        output = process.run([path, "-I", "-c", _DESCRIBE_YOURSELF], timeout=_TIMEOUT, logged=False).output
    except OSError:
        return None
    match = _DESCRIPTION.search(output)
    if match is None:
        return None
    return Python(
        path=os.path.abspath(path),
        version=match["version"],
        free_threaded=match["free_threaded"] == "1",
        has_headers=match["has_headers"] == "1",
    )
