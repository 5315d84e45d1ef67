"""Set up the compilers of one build: the toolkit's view, and a host compiler that it accepts."""

import contextlib
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build import compiler, environment, generators, msvc, toolkit_view
from cuwheel.build.architectures import Architectures
from cuwheel.build.compiler import Compiler
from cuwheel.build.finish import glibc_of
from cuwheel.config import Settings
from cuwheel.host import toolkit_variables
from cuwheel.results import Toolkit


@dataclass(frozen=True)
class Toolchain:
    description: str  # of the host compiler
    env: dict[str, str]


@contextlib.contextmanager
def prepared(
    project: Path, toolkit: Toolkit | None, architectures: Architectures, settings: Settings, scratch: Path
) -> Iterator[Toolchain]:
    """Yield the toolchain. Without a toolkit, it is one for a CPU build."""
    with contextlib.ExitStack() as held:
        inherited: Mapping[str, str] = os.environ
        if sys.platform == "win32":
            host, inherited = _msvc(project, toolkit, settings, scratch)
        else:
            host = held.enter_context(compiler.chosen(toolkit, glibc_of(settings), settings, scratch))
        if toolkit is None:
            yield Toolchain(host.description, environment.for_cpu(host, inherited))
            return
        view = toolkit_view.create(Path(toolkit.root), architectures, settings.cache, scratch)
        yield Toolchain(host.description, environment.for_cuda(view, project, architectures, host, inherited))


def _msvc(project: Path, toolkit: Toolkit | None, settings: Settings, scratch: Path) -> tuple[Compiler, dict[str, str]]:
    """Return MSVC, and the environment that it runs in."""
    generator = generators.asked_for(project, settings, os.environ)
    major = generators.studio_major(generator)
    toolset = msvc.choose(toolkit, settings.host_compiler, os.environ, compiler.is_checked(), major)
    env = msvc.activated(toolset, os.environ, scratch)
    if toolkit is None:
        return Compiler(str(toolset)), env
    env = generators.with_generator(env, generator, toolset, Path(toolkit.root))
    return Compiler(str(toolset), toolkit_variables.versioned(toolkit)), env
