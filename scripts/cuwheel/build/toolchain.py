"""Set up the compilers of one build: nvcc, and a host compiler for C and C++ that it accepts.

A `Job` is all that goes into one run of a project's build backend. Its `toolkit` is the installed CUDA toolkit, or None
for a build without CUDA. A generator is CMake's, such as Ninja.
"""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build import environment, generators, host_compiler, manylinux, msvc, toolkit_view
from cuwheel.build.compiler_cache import CompilerCache
from cuwheel.build.host_compiler import HostCompiler
from cuwheel.build.job import Job
from cuwheel.build.workspace import FixedPathFolders
from cuwheel.config.package_source_options import PackageSourceOptions
from cuwheel.config.project_sources import asks_for_cxx11
from cuwheel.host import toolkit_variables


@dataclass(frozen=True)
class Toolchain:
    """The compilers of a build, as the environment variables that lead a backend to them."""

    description: str  # of the host compiler
    env: dict[str, str]


@contextlib.contextmanager
def prepare_toolchain(
    job: Job, compiler_cache: CompilerCache, package_source_options: PackageSourceOptions, scratch: Path
) -> Iterator[Toolchain]:
    """Yield the job's toolchain. A compiler from conda-forge stays locked in the cache until the context ends."""
    # This makes folders of compiler scripts that have the same path in every build.
    folders = FixedPathFolders(package_source_options.cache, scratch)
    with contextlib.ExitStack() as held:
        base_env: Mapping[str, str] = os.environ
        if sys.platform == "win32":
            compiler, base_env = _set_up_msvc(job, scratch)
        else:
            glibc = manylinux.parse_glibc(job.options.manylinux)
            for_cxx11 = asks_for_cxx11(job.project)
            choice = job.options.host_compiler
            choosing = host_compiler.choose(choice, job.toolkit, glibc, package_source_options, folders, for_cxx11)
            compiler = held.enter_context(choosing)
        if job.toolkit is None:
            env = environment.for_cpu(compiler, base_env)
        else:
            # The view is a folder of links to the toolkit, whose nvcc adds the job's GPU architectures.
            cuda_home = toolkit_view.create(
                Path(job.toolkit.root), job.architectures, package_source_options.cache, scratch
            )
            env = environment.for_cuda(cuda_home, job.project, job.architectures, compiler, base_env)
        # Change the variables so that each compile goes through the cache, if there is one.
        env = held.enter_context(compiler_cache.attached(env, job, folders))
        yield Toolchain(compiler.description, env)


def _set_up_msvc(job: Job, scratch: Path) -> tuple[HostCompiler, dict[str, str]]:
    """Return MSVC, and the environment that it runs in."""
    generator = generators.requested_generator(job.project, job.options.config_setting, os.environ)
    toolset = msvc.choose(
        job.toolkit,
        job.options.host_compiler,
        os.environ,
        check_version=host_compiler.nvcc_checks_version(),
        studio_major=generators.studio_major(generator),
    )
    env = msvc.activate(toolset, os.environ, scratch)
    if job.toolkit is None:
        return HostCompiler(str(toolset)), env
    env = generators.with_generator(env, generator, toolset, Path(job.toolkit.root))
    return HostCompiler(str(toolset), toolkit_variables.versioned_variables(job.toolkit)), env
