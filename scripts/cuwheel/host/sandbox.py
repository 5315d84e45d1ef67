"""The Python environment under test: a new one with only what the wheel declares, or one that the user names."""

import json
import os
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from cuwheel.deps.installation import Installation
from cuwheel.deps.store import WheelStore
from cuwheel.errors import InputError, MachineError
from cuwheel.host.asking import Asker
from cuwheel.host.probes import watcher
from cuwheel.util import process

_LEAKS = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")


@dataclass
class Sandbox:
    store: WheelStore
    python: str
    env: dict[str, str]
    new: bool = False
    isolated: bool = True
    system: str = field(default="", init=False)  # its machine and C library, once `look` has asked

    @classmethod
    def create(cls, folder: Path, store: WheelStore, base: str) -> "Sandbox":
        store.uv.create_environment(folder.resolve(), base)
        python = process.python_in(folder.resolve())
        return cls(store, python, _env_for(python) | {"VIRTUAL_ENV": str(folder.resolve())}, new=True)

    @classmethod
    def given(cls, python: str, store: WheelStore, as_it_is: bool = False) -> "Sandbox":
        """`python` may be an environment's folder. With `as_it_is`, PYTHONPATH and the user's own packages count."""
        path = os.path.expanduser(python)
        program = shutil.which(process.python_in(path) if os.path.isdir(path) else path)
        if program is None:
            raise InputError(f"--python {python}: there is no such Python")
        program = os.path.abspath(program)
        return cls(store, program, dict(os.environ) if as_it_is else _env_for(program), isolated=not as_it_is)

    @property
    def asker(self) -> Asker:
        return Asker(self.store.cache, self.python, self.env, self.isolated)

    def look(self) -> Installation:
        reply = self.asker.ask("python", 120)
        if "paths" not in reply.facts:
            raise InputError(
                f"{self.python} is not a Python of version 3.8 or later that runs: {reply.outcome.tail(1)}"
            )
        self.system = reply.facts["system"]
        return Installation(self.store, reply.facts["version"], tuple(reply.facts["paths"]))

    def install(self, requirements: Sequence[str], *flags: str, constrained: bool = True) -> None:
        with self.store.cache.scratch() as folder:
            constraints = folder / "constraints.txt"
            constraints.write_text("\n".join(self.store.uv.constraints * constrained), "utf-8")
            arguments = ("--python", self.python, "--constraints", constraints.as_uri(), *flags, *requirements)
            if (outcome := self.store.uv.run("pip", "install", *arguments)).code:
                raise MachineError(f"the environment to test in could not be installed:\n{outcome.tail(8)}")

    def test(
        self, command: Sequence[str] | str, cwd: Path | None, limit: float
    ) -> tuple[process.ProcessResult, list[str]]:
        """Run a command with this environment first on PATH. In a new one, also return what its Pythons mapped."""
        sites = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"
        for site in Path(self.python).parent.parent.glob(sites) if self.new else ():
            shutil.copyfile(watcher.__file__, site / "_cuwheel_watcher.py")
            (site / "_cuwheel_watcher.pth").write_text("import _cuwheel_watcher\n")
        with self.store.cache.scratch() as folder:
            reports = Path(tempfile.mkdtemp(dir=folder))
            env = self.env | {watcher.REPORTS: str(reports), "PYTHONFAULTHANDLER": "1", "PYTHONUNBUFFERED": "1"}
            outcome = process.run(command, env=env, cwd=cwd or folder, timeout=limit, thorough=True)
            texts = (path.read_text("utf-8") for path in sorted(reports.iterdir()))
            return outcome, [path for text in texts if text.endswith("]") for path in json.loads(text)]


def _env_for(python: str, inherited: Mapping[str, str] = os.environ) -> dict[str, str]:
    env = {key: value for key, value in inherited.items() if key not in _LEAKS}
    scripts = Path(python).parent / "Scripts"  # where a Windows Python that is not virtual keeps its programs
    path = os.pathsep.join([os.path.dirname(python), *[str(scripts)] * scripts.is_dir(), env.get("PATH", os.defpath)])
    return env | {"PATH": path, "PYTHONSAFEPATH": "1", "PYTHONDONTWRITEBYTECODE": "1"}


def users_pythons() -> list[str]:
    """Where a user who names a package and no Python may have it: the one that started cuwheel, or an active one."""
    prefixes = filter(None, map(os.environ.get, ("VIRTUAL_ENV", "CONDA_PREFIX")))
    active = (process.python_in(prefix) for prefix in prefixes)
    return list(dict.fromkeys([process.started_python(), *filter(os.path.exists, active)]))
