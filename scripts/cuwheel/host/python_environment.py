"""Manage the Python environment under test: a new one with only what the wheel declares, or one that the user names.

A "probe" is a script of cuwheel's that runs in that environment and reports back. The "watcher" is a module that makes
each Python process list the shared libraries that it has loaded ("mapped") when it exits.

An `Installation` lists the distributions that an environment has, with their files.
"""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

from cuwheel.deps.installation import Installation
from cuwheel.deps.installer import Installer
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError
from cuwheel.host.probes import watcher
from cuwheel.host.probing import ProbeRunner
from cuwheel.util import process

# These variables would let cuwheel's own environment leak into the environment under test.
_LEAKING_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")
_PROBE_TIMEOUT = 120  # seconds
_WATCHER_MODULE = "_cuwheel_watcher"


class WatchedRun(NamedTuple):
    """How a command ended, and the paths of the shared libraries that its Python processes loaded."""

    process: process.ProcessResult
    mapped_paths: list[str]


@dataclass
class PythonEnvironment:
    """A Python interpreter with its packages, and the environment variables to run it with."""

    store: WheelStore  # gives access to uv and the cache
    python: str  # the interpreter's path
    variables: dict[str, str]
    is_new: bool = False  # cuwheel made it, and so may install into it whatever it likes
    isolated: bool = True  # PYTHONPATH and the user's own site-packages are ignored
    system: str = field(default="", init=False)  # its machine and C library, once `read_installation` has run

    @classmethod
    def create(cls, folder: Path, store: WheelStore, base_python: str) -> "PythonEnvironment":
        """Make an empty virtual environment in a folder."""
        root = folder.resolve()
        store.uv.create_environment(root, base_python)
        python = process.python_in(root)
        variables = _isolated_variables(python) | {"VIRTUAL_ENV": str(root)}
        return cls(store, python, variables, is_new=True)

    @classmethod
    def existing(cls, python: str, store: WheelStore, *, isolated: bool = True) -> "PythonEnvironment":
        """Return the environment that the user names by an interpreter's path, its name on PATH, or its folder."""
        path = os.path.expanduser(python)
        if os.path.isdir(path):
            path = process.python_in(path)
        interpreter = shutil.which(path)
        if interpreter is None:
            raise InputError(f"--python {python}: there is no such Python")
        interpreter = os.path.abspath(interpreter)
        if isolated:
            return cls(store, interpreter, _isolated_variables(interpreter))
        return cls(store, interpreter, dict(os.environ), isolated=False)

    @property
    def probes(self) -> ProbeRunner:
        """Return what runs probes in this environment."""
        return ProbeRunner(self.store.cache, self.python, self.variables, self.isolated)

    def read_installation(self) -> Installation:
        """Ask the interpreter for its version and sys.path, and return what is installed there now."""
        report = self.probes.run("python", _PROBE_TIMEOUT)
        if "paths" not in report.values:
            last_line = report.process.tail(1)
            raise InputError(f"{self.python} is not a Python of version 3.8 or later that runs: {last_line}")
        self.system = report.values["system"]
        return Installation(self.store, report.values["version"], tuple(report.values["paths"]))

    def install(
        self, requirements: Sequence[str], *uv_flags: str, constrained: bool = True, folder: Path | None = None
    ) -> Installation:
        """Install requirements with uv, and return all that is installed afterwards.

        If `constrained`, the run's constraints and pins apply. With a `folder`, they go there and not into the
        environment.
        """
        constraints = self.store.uv.constraints if constrained else []
        destination = ["--python", self.python]
        if folder:
            destination += ["--target", str(folder)]

        def read_destination() -> Installation:
            installation = self.read_installation()
            if folder:
                return replace(installation, paths=(str(folder),))
            return installation

        return Installer(self.store, destination, read_destination, requirements, uv_flags, constraints).install()

    def run_watched(self, command: Sequence[str] | str, cwd: Path | None, timeout: float) -> WatchedRun:
        """Run a command with this environment first on PATH, in `cwd` or else in an empty folder.

        The mapped libraries are reported only in a new environment, since the watcher must be installed into it.
        """
        if self.is_new:
            self._install_watcher()
        with self.store.cache.scratch() as folder:
            reports_folder = Path(tempfile.mkdtemp(dir=folder))
            variables = self.variables | {
                watcher.REPORTS_VARIABLE: str(reports_folder),
                "PYTHONFAULTHANDLER": "1",
                "PYTHONUNBUFFERED": "1",
            }
            # `end_daemons` also ends what the command started outside its process group.
            finished = process.run(command, env=variables, cwd=cwd or folder, timeout=timeout, end_daemons=True)
            return WatchedRun(finished, _read_watcher_reports(reports_folder))

    def _install_watcher(self) -> None:
        """Have every Python of this environment import probes/watcher.py, which lists its libraries at exit."""
        pattern = "lib/*/site-packages"
        if sys.platform == "win32":
            pattern = "Lib/site-packages"
        root = Path(self.python).parent.parent
        for site_packages in root.glob(pattern):
            shutil.copyfile(watcher.__file__, site_packages / f"{_WATCHER_MODULE}.py")
            (site_packages / f"{_WATCHER_MODULE}.pth").write_text(f"import {_WATCHER_MODULE}\n")


def _read_watcher_reports(folder: Path) -> list[str]:
    """Return the paths in all the JSON lists that the watcher wrote into a folder."""
    paths = []
    for report in sorted(folder.iterdir()):
        text = report.read_text("utf-8")
        is_complete = text.endswith("]")  # a process may be killed while it writes
        if is_complete:
            paths += json.loads(text)
    return paths


def _isolated_variables(python: str) -> dict[str, str]:
    """Return this process's variables, without those that leak, and with a Python's programs first on PATH."""
    variables = {name: value for name, value in os.environ.items() if name not in _LEAKING_VARIABLES}
    folders = [os.path.dirname(python)]
    scripts = Path(python).parent / "Scripts"  # where a Windows Python that is not virtual keeps its programs
    if scripts.is_dir():
        folders.append(str(scripts))
    folders.append(variables.get("PATH", os.defpath))
    return variables | {"PATH": os.pathsep.join(folders), "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def find_users_pythons() -> list[str]:
    """Return the Pythons to search when the user names a package but no Python.

    These are the Python that started cuwheel, and the Pythons of the active virtual and conda environments.
    """
    pythons = [process.started_python()]
    for variable in ("VIRTUAL_ENV", "CONDA_PREFIX"):
        prefix = os.environ.get(variable)
        if prefix and os.path.exists(process.python_in(prefix)):
            pythons.append(process.python_in(prefix))
    return list(dict.fromkeys(pythons))
