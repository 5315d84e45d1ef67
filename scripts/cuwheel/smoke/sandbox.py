"""A new virtual environment that holds the wheel and its declared dependencies, and nothing else."""

import importlib.metadata
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from cuwheel import process
from cuwheel.catalog import libraries
from cuwheel.deps.uv import Uv
from cuwheel.errors import MachineError
from cuwheel.results import Mapped
from cuwheel.smoke import probe

_LEAKS = ("PYTHONPATH", "PYTHONHOME", "PYTHONSTARTUP", "VIRTUAL_ENV")


class Sandbox:
    def __init__(self, folder: Path, uv: Uv, python: str) -> None:
        self.folder, self.uv = folder.resolve(), uv
        self.prefix = self.folder / "environment"
        self.python = self.prefix / "bin" / "python"
        if (outcome := uv.run("venv", "--no-project", "--python", python, self.prefix, sources=False)).code:
            raise MachineError(f"a virtual environment could not be made:\n{outcome.tail(8)}")
        self.site = next(self.prefix.glob("lib/*/site-packages"))

    def install(self, requirements: Sequence[str]) -> None:
        constraints = self.folder / "constraints.txt"
        constraints.write_text("\n".join(self.uv.constraints), "utf-8")
        arguments = ("--python", str(self.python), "--constraints", constraints.as_uri(), *requirements)
        if (outcome := self.uv.run("pip", "install", *arguments)).code:
            raise MachineError(f"the environment to test in could not be installed:\n{outcome.tail(8)}")

    def probe(self, request: dict[str, Any], timeout: float) -> tuple[process.Outcome, dict[str, Any]]:
        """Run the probe outside any source tree. The report is empty if the process died."""
        outcome, reports = self._run(
            [self.python, "-I", Path(probe.__file__), json.dumps(request)], self.folder, timeout
        )
        return outcome, reports[0] if reports else {}

    def test(self, command: Sequence[str] | str, cwd: Path | None, timeout: float) -> tuple[process.Outcome, list[str]]:
        """Run a command with this environment first on PATH. Also returns the files that its Pythons mapped."""
        shutil.copyfile(probe.__file__, self.site / "_cuwheel_probe.py")
        (self.site / "_cuwheel_probe.pth").write_text("import _cuwheel_probe\n")
        outcome, reports = self._run(command, cwd or self.folder, timeout)
        return outcome, [path for report in reports for path in report["mapped"]]

    def cuda_libraries(self, paths: Iterable[str]) -> list[Mapped]:
        """The CUDA libraries among mapped files, each with the package that installed it."""
        owners = {
            str(Path(str(file.locate())).resolve()): distribution
            for distribution in importlib.metadata.distributions(path=[str(self.site)])
            for file in distribution.files or ()
            if ".so" in file.name
        }
        found = []
        for path in sorted(set(paths)):
            name, owner = os.path.basename(path), owners.get(path)
            if libraries.identify(name) or libraries.driver_named(name):
                found.append(Mapped(name, path, owner.name if owner else None, owner.version if owner else None))
        return found

    def _run(
        self, command: Sequence[str | Path] | str, cwd: Path, timeout: float
    ) -> tuple[process.Outcome, list[dict[str, Any]]]:
        reports = Path(tempfile.mkdtemp(dir=self.folder))
        env = {key: value for key, value in os.environ.items() if key not in _LEAKS}
        env["PATH"] = os.pathsep.join([str(self.python.parent), env.get("PATH", os.defpath)])
        env |= {
            probe.REPORTS: str(reports),
            "VIRTUAL_ENV": str(self.prefix),
            "PYTHONSAFEPATH": "1",
            "PYTHONDONTWRITEBYTECODE": "1",
        }
        outcome = process.run(command, env=env, cwd=cwd, timeout=timeout)
        return outcome, [
            json.loads(text) for path in sorted(reports.iterdir()) if (text := path.read_text("utf-8")).endswith("}")
        ]
