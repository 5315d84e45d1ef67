"""Build one wheel, for one Python, through the project's PEP 517 backend."""

import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from cuwheel.build import environment, parallelism, pyproject, torch_choice
from cuwheel.build.build_log import BuildLog
from cuwheel.build.isolation import BuildEnvironment
from cuwheel.build.templates import Placeholders
from cuwheel.config import Settings
from cuwheel.deps.torch_builds import TorchBuild
from cuwheel.host.pythons import Python
from cuwheel.remote.uv import Uv
from cuwheel.storage.files import remove_tree

log = logging.getLogger(__name__)
_NINJA = Requirement("ninja")  # without it, torch's builder compiles one file at a time
_PIP = Requirement("pip")  # so that `pip install` in --before-build means this environment


@dataclass
class Backend:
    """One build. Its `placeholders` learn torch's C++ ABI once that is installed."""

    project: Path
    python: Python
    settings: Settings
    torch: TorchBuild | None
    placeholders: Placeholders
    build_log: BuildLog
    scratch: Path

    def build_wheel(self, toolchain: Mapping[str, str], folder: Path) -> Path:
        """Return the wheel, which the backend writes into `folder`. `toolchain` is the environment of the compilers."""
        jobs = self.settings.jobs or parallelism.default_jobs(with_torch=self.torch is not None)
        env = environment.for_a_fresh_start(self.scratch, self.settings.config_setting)
        env |= environment.for_jobs(jobs)
        env |= toolchain
        if self.settings.jobs:  # the flag wins over the caller's variables, and the default does not
            env |= environment.for_jobs(jobs)
        leftovers = self.project / environment.SETUPTOOLS_FOLDER
        remove_tree(leftovers)
        try:
            python, env = self._prepare(env, jobs)
            return self._run_uv_build(python, env, jobs, folder)
        finally:
            remove_tree(leftovers)

    def _prepare(self, env: dict[str, str], jobs: int) -> tuple[str, dict[str, str]]:
        """Install what the build needs and run --before-build. Return the Python and the variables to build with."""
        python = self.python.path
        isolated = self._environment()
        if isolated:
            isolated.create(python)
            python = isolated.python
            env = isolated.activated(env)
            isolated.install([_NINJA] if self.torch else [], env)
        elif self.settings.before_build:  # so that its `python` is the one that builds
            env["PATH"] = os.pathsep.join([os.path.dirname(python), env["PATH"]])
        if self.torch:
            cxx11_abi = torch_choice.ask(python, env, self.scratch).cxx11_abi
            self.placeholders = replace(self.placeholders, cxx11_abi=cxx11_abi)
        for entry in self.settings.build_environment:
            name, _, value = entry.partition("=")
            env[name.upper() if sys.platform == "win32" else name] = self.placeholders.fill(value, name)
        if isolated:
            more = pyproject.requirements(self.settings.build_requires, "--build-requires")
            if self.settings.before_build:
                more.append(_PIP)
            isolated.install(more, env)
        self._run_before_build(env)
        if isolated:
            isolated.require_same_torch()
            isolated.install_backend(self.project, self._config_settings(jobs), env)
        return python, env

    def _environment(self) -> BuildEnvironment | None:
        """Return an environment of cuwheel's own, unless uv's will do or the user wants none."""
        if not self._has_own_environment:
            return None
        uv = Uv(self.settings.index_options)
        return BuildEnvironment(self.scratch / "env", uv, self.settings.build_constraint, self.torch, self.build_log)

    @property
    def _has_own_environment(self) -> bool:
        needs_more = bool(self.torch or self.settings.build_requires or self.settings.before_build)
        return needs_more and not self.settings.no_build_isolation

    def _run_before_build(self, env: Mapping[str, str]) -> None:
        """Run the command in the project's folder. Of several lines, the first that fails ends it."""
        if not self.settings.before_build:
            return
        command = self.placeholders.fill_command(self.settings.before_build, "--before-build")
        if sys.platform == "win32":
            command = " && ".join(line for line in command.splitlines() if line.strip())
        else:
            command = f"set -e\n{command}"
        log.info("running --before-build")
        self.build_log.run("--before-build", command, env, self.project)

    def _config_settings(self, jobs: int) -> list[str]:
        """Return the user's settings for the backend, and the jobs for meson, which reads no variable for that."""
        given = list(self.settings.config_setting)
        is_meson = pyproject.build_system(self.project).backend == "mesonpy"
        if is_meson and not any(one.startswith("compile-args=-j") for one in given):
            given.append(f"compile-args=-j{jobs}")
        return given

    def _run_uv_build(self, python: str, env: Mapping[str, str], jobs: int, folder: Path) -> Path:
        flags = [f"--config-setting={one}" for one in self._config_settings(jobs)]
        flags += [f"--build-constraints={Path(path).absolute().as_uri()}" for path in self.settings.build_constraint]
        if self.settings.no_build_isolation or self._has_own_environment:
            flags.append("--no-build-isolation")
        log.info("compiling for Python %s", self.python.version)
        arguments = ("--wheel", "--no-create-gitignore", "--python", python, "--out-dir", str(folder), *flags)
        outcome = Uv(self.settings.index_options).run(
            "build", *arguments, self.project, env=env, on_line=self.build_log.add
        )
        if outcome.code:
            raise self.build_log.failure("the build", outcome)
        return next(folder.glob("*.whl"))
