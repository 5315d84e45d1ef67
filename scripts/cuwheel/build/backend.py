"""Run a project's PEP 517 build backend for one job, through `uv build`.

A job is the build of one wheel, for one Python. The option `jobs` is something else: how many compilers run at once.

`env`, the module `environment` and --build-environment are about environment variables. A `BuildEnvironment` is a
virtual environment.

The `WheelStore` gives the package indexes, the cache and uv. A toolchain is the build's compilers, as the variables
that lead a backend to them.
"""

import logging
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement

from cuwheel.build import environment, parallelism, torch_choice
from cuwheel.build.build_log import BuildLog
from cuwheel.build.compiler_cache import CompilerCache
from cuwheel.build.isolation import BuildEnvironment
from cuwheel.build.job import Job
from cuwheel.build.toolchain import prepare_toolchain
from cuwheel.build.workspace import scratch_without_special_characters
from cuwheel.config import project_metadata
from cuwheel.config.templates import Placeholders
from cuwheel.deps.store import WheelStore
from cuwheel.remote.uv import Uv
from cuwheel.storage.files import remove_tree

log = logging.getLogger(__name__)
_NINJA = Requirement("ninja")  # without it, torch's builder compiles one file at a time
_PIP = Requirement("pip")  # so that `pip install` in --before-build means this environment


@dataclass(frozen=True)
class RawWheel:
    """A wheel as the backend wrote it, with what became known while it was built."""

    path: Path  # in a folder of its own, beside the build's log
    compiler: str  # a description of the host compiler
    placeholders: Placeholders  # the values of {cuda} and the like, now with the installed torch's C++ ABI
    scratch: Path  # the build's temporary folder; it is deleted, but a binary's search path may still name it


def run_backend(job: Job, compiler_cache: CompilerCache, store: WheelStore, build_log: BuildLog) -> RawWheel:
    """Set up the compilers and the build's requirements, and build the job's wheel."""
    folder_name = f"python{job.python.version}"
    if job.python.free_threaded:
        folder_name += "t"
    with (
        scratch_without_special_characters(store.cache) as scratch,
        prepare_toolchain(job, compiler_cache, store.options, scratch) as toolchain,
    ):
        run = _BackendRun(job, store.uv, build_log, scratch)
        path = run.build_wheel(toolchain.env, build_log.path.parent / folder_name)
    return RawWheel(path, toolchain.description, run.placeholders, scratch)


class _BackendRun:
    """One run of the backend.

    Normally uv makes the isolated environment. If the build needs torch, more packages or --before-build, cuwheel makes
    and fills a virtual environment itself (`_own_environment`).
    """

    def __init__(self, job: Job, uv: Uv, build_log: BuildLog, scratch: Path) -> None:
        self.placeholders = job.placeholders
        self._job = job
        self._options = job.options
        self._uv = uv
        self._build_log = build_log
        self._scratch = scratch
        self._parallel_jobs = job.options.jobs or parallelism.default_jobs(with_torch=job.torch is not None)
        self._own_environment: BuildEnvironment | None = None
        needs_more = job.torch or job.options.build_requires or job.options.before_build
        if needs_more and not job.options.no_build_isolation:
            self._own_environment = BuildEnvironment(
                scratch / "env", uv, job.options.build_constraint, job.torch, build_log
            )

    def build_wheel(self, toolchain_env: Mapping[str, str], folder: Path) -> Path:
        """Return the wheel, which the backend writes into `folder`."""
        # These variables keep the backend from reusing what an earlier build has left.
        env = environment.against_stale_builds(self._scratch, self._options.config_setting)
        env |= environment.for_jobs(self._parallel_jobs)
        env |= toolchain_env
        if self._options.jobs:  # an explicit --jobs wins over inherited variables such as MAX_JOBS
            env |= environment.for_jobs(self._parallel_jobs)
        setuptools_folder = self._job.project / environment.SETUPTOOLS_FOLDER
        remove_tree(setuptools_folder)  # this folder is cuwheel's own, and a killed build may have left it
        try:
            if self._own_environment:
                env = self._prepare_own_environment(self._own_environment, env)
                return self._run_uv_build(self._own_environment.python, env, folder)
            env = self._prepare_given_python(env)
            return self._run_uv_build(self._job.python.path, env, folder)
        finally:
            remove_tree(setuptools_folder)

    def _prepare_own_environment(self, venv: BuildEnvironment, env: dict[str, str]) -> dict[str, str]:
        """Install what the build needs and run --before-build. Return the variables to build with."""
        venv.create(self._job.python.path)
        env = venv.activate(env)
        if self._job.torch:
            venv.install([_NINJA], env)  # `install` always adds the chosen torch
        env |= self._users_variables(venv.python, env)
        requirements = project_metadata.parse_requirements(self._options.build_requires, "--build-requires")
        if self._options.before_build:
            requirements.append(_PIP)
        venv.install(requirements, env)
        self._run_before_build(env)
        venv.require_same_torch()
        venv.install_backend(self._job.project, self._config_settings(), env)
        return env

    def _prepare_given_python(self, env: dict[str, str]) -> dict[str, str]:
        """Run --before-build with the job's Python as it is. Return the variables to build with."""
        python = self._job.python.path
        if self._options.before_build:  # so that `python` in that command is the one that builds
            env["PATH"] = os.pathsep.join([os.path.dirname(python), env["PATH"]])
        env |= self._users_variables(python, env)
        self._run_before_build(env)
        return env

    def _users_variables(self, python: str, env: Mapping[str, str]) -> dict[str, str]:
        """Return the variables of --build-environment. The installed torch is first asked for {cxx11_abi}."""
        if self._job.torch:
            installed_torch = torch_choice.inspect_installed(python, env, self._scratch)
            self.placeholders = replace(self.placeholders, cxx11_abi=installed_torch.cxx11_abi)
        variables = {}
        for entry in self._options.build_environment:
            name, _, template = entry.partition("=")
            value = self.placeholders.fill(template, name)
            if sys.platform == "win32":
                name = name.upper()
            variables[name] = value
        return variables

    def _run_before_build(self, env: Mapping[str, str]) -> None:
        """Run --before-build in the project's folder. If it has several lines, stop at the first that fails."""
        if not self._options.before_build:
            return
        command = self.placeholders.fill_command(self._options.before_build, "--before-build")
        if sys.platform == "win32":
            command = " && ".join(line for line in command.splitlines() if line.strip())
        else:
            command = f"set -e\n{command}"
        log.info("running --before-build")
        self._build_log.run("--before-build", command, env, self._job.project)

    def _config_settings(self) -> list[str]:
        """Return the user's settings for the backend, with -j for meson, which reads no variable for parallelism."""
        config_settings = list(self._options.config_setting)
        is_meson = project_metadata.build_system(self._job.project).backend == "mesonpy"
        if is_meson and not any(setting.startswith("compile-args=-j") for setting in config_settings):
            config_settings.append(f"compile-args=-j{self._parallel_jobs}")
        return config_settings

    def _run_uv_build(self, python: str, env: Mapping[str, str], folder: Path) -> Path:
        flags = ["--wheel", "--no-create-gitignore", "--python", python, "--out-dir", str(folder)]
        flags += [f"--config-setting={setting}" for setting in self._config_settings()]
        flags += [f"--build-constraints={Path(path).absolute().as_uri()}" for path in self._options.build_constraint]
        if self._options.no_build_isolation or self._own_environment:
            flags.append("--no-build-isolation")
        log.info("compiling for Python %s", self._job.python.version)
        outcome = self._uv.run_for_build(
            "build",
            *flags,
            self._job.project,
            env=env,
            on_line=self._build_log.add,
            timeout=self._build_log.seconds_left,
        )
        if outcome.code:
            raise self._build_log.failure("the build", outcome)
        return next(folder.glob("*.whl"))
