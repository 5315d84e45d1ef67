"""Make a virtual environment for a build that needs more than its backend declares.

Such a build needs a chosen torch, the packages of --build-requires, or the user's shell command --before-build.
"""

import logging
import os
import sys
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import pyproject_hooks
from packaging.requirements import Requirement

from cuwheel.build.build_log import BuildLog
from cuwheel.config import project_metadata
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.errors import InputError, MachineError
from cuwheel.remote.uv import NO_SOLUTION, Uv
from cuwheel.util import process

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuildEnvironment:
    """A virtual environment that cuwheel fills itself, in place of the one that `uv build` would make."""

    folder: Path
    uv: Uv
    constraints: Sequence[str]  # the paths of constraints files
    torch: TorchBuild | None  # the exact torch to build against, with the pages that offer its wheels
    build_log: BuildLog

    @property
    def python(self) -> str:
        """Return the path of its interpreter."""
        return process.python_in(self.folder)

    def create(self, base_python: str) -> None:
        """Make the environment, with nothing in it."""
        self.uv.create_environment(self.folder, base_python)

    def activate(self, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables as they would be after the environment's `activate` script."""
        path = os.pathsep.join([os.path.dirname(self.python), env["PATH"]])
        return {**env, "PATH": path, "VIRTUAL_ENV": str(self.folder)}

    def install(self, requirements: Iterable[Requirement], env: Mapping[str, str]) -> None:
        """Install packages, and always the chosen torch too. It replaces any other requirement on torch.

        Requirements with no solution are an InputError. Any other failure is a MachineError, as of the network or the
        disk.
        """
        wanted = [str(needed) for needed in requirements if not (self.torch and project_metadata.is_torch(needed))]
        flags = [f"--constraints={Path(path).absolute().as_uri()}" for path in self.constraints]
        pages: Sequence[str] = ()
        if self.torch:
            wanted.append(self.torch.pin)
            pages = self.torch.own_find_links
        if not wanted:
            return
        log.info("installing the build's requirements")
        arguments = ("pip", "install", "--python", self.python, *flags, *wanted)
        outcome = self.uv.run_for_build(
            *arguments, env=env, on_line=self.build_log.add, pages=pages, timeout=self.build_log.seconds_left
        )
        if outcome.timed_out:
            raise self.build_log.failure("the build", outcome)
        if outcome.code:
            error_class = InputError if NO_SOLUTION in outcome.output else MachineError
            raise error_class(f"the build's requirements cannot be installed:\n{outcome.tail(12)}")

    def install_backend(self, project: Path, config_settings: Sequence[str], env: Mapping[str, str]) -> None:
        """Install what `build-system.requires` names, and then what the backend asks for."""
        system = project_metadata.build_system(project)
        self.install(system.requires, env)

        def run_hook(
            cmd: Sequence[str], cwd: str | None = None, extra_environ: Mapping[str, str] | None = None
        ) -> None:
            hook_env = {**env, **(extra_environ or {})}
            self.build_log.run("the build", cmd, hook_env, project)

        try:
            backend = pyproject_hooks.BuildBackendHookCaller(
                str(project), system.backend, system.backend_path, runner=run_hook, python_executable=self.python
            )
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # the backend repeats its warnings in the build, which logs them
                asked = backend.get_requires_for_build_wheel(_as_table(config_settings))
        except (pyproject_hooks.BackendUnavailable, ValueError) as error:
            raise InputError(f"the build backend {system.backend} cannot be loaded: {error}") from None
        self.install(project_metadata.parse_requirements(asked, f"the backend {system.backend}"), env)

    def require_same_torch(self) -> None:
        """Raise an error if --before-build has replaced the chosen torch with another version."""
        site = "Lib/site-packages" if sys.platform == "win32" else "lib/*/site-packages"
        installed_versions = [
            path.stem.removeprefix("torch-") for path in self.folder.glob(f"{site}/torch-*.dist-info")
        ]
        if self.torch and installed_versions and self.torch.version not in installed_versions:
            change = f"--before-build replaced torch {self.torch.version} by {installed_versions[0]}"
            raise InputError(f"{change}; choose it with --torch and --cuda")


def _as_table(config_settings: Sequence[str]) -> dict[str, str | list[str]]:
    """Return KEY=VALUE settings as a backend takes them: a list for a key that is repeated."""
    lists: dict[str, list[str]] = {}
    for setting in config_settings:
        key, _, value = setting.partition("=")
        lists.setdefault(key.strip(), []).append(value.strip())
    return {key: values if len(values) > 1 else values[0] for key, values in lists.items()}
