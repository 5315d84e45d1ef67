"""Check a build's GPU architectures against nvcc, and spell them for CMake, torch and nvcc.

Machine code runs on one generation of GPUs. PTX is intermediate code, which the driver compiles for any newer GPU.

An architecture is a number such as 90, which nvcc calls sm_90. It may have a suffix that enables special features: code
for `90a` runs only on that very architecture, and code for `100f` only within that family of GPUs.

CMake and torch read the architectures from environment variables. Other builds are reached through a shim, a script
that the build calls in place of nvcc. The shim rewrites the architecture flags, and an `ArchOverrideMode` says in which
calls.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build.nvcc_shim import ArchOverrideMode, gencode_flags
from cuwheel.catalog import gpus
from cuwheel.errors import InputError, MachineError
from cuwheel.host import toolkit_variables
from cuwheel.results import Toolkit
from cuwheel.util import process


@dataclass(frozen=True)
class Architectures:
    """The GPU architectures of a build. It is to have machine code for each, and PTX for the newest and `with_ptx`."""

    names: tuple[str, ...]  # such as 80 and 90a, oldest first
    # The nvcc calls into which the shim puts `names`. NATIVE: only calls with -arch=native, the build machine's GPU.
    # DEFAULT: also calls that name no architecture. FORCE: every call.
    mode: ArchOverrideMode = ArchOverrideMode.DEFAULT
    with_ptx: frozenset[str] = frozenset()  # the names that were given as `8.0+PTX` is

    @classmethod
    def of(cls, asked: Sequence[str], toolkit: Toolkit, force: bool = False) -> "Architectures":
        """Return the asked architectures, or raise an error if this nvcc cannot compile for one of them.

        If none is asked for, use `all-major`, the first architecture of each generation. That list then only replaces a
        build's `-arch=native`. With `force`, the asked architectures replace even those that the build names itself.
        """
        nvcc = toolkit_variables.nvcc_path(Path(toolkit.root))
        offered = _list_gpu_codes(nvcc)
        names = set()
        with_ptx = set()
        for text in asked or [gpus.ALL_MAJOR]:
            if text.lower() == gpus.ALL_MAJOR:
                names |= {str(gpu.sm) for gpu in gpus.all_major(offered)}
                continue
            sm = gpus.parse(text).sm
            suffix = gpus.suffix(text)
            name = f"{sm}{suffix}"
            if sm not in offered or (suffix and not _nvcc_accepts(nvcc, name)):
                listed = ", ".join(f"sm_{number}" for number in offered)
                raise InputError(f"CUDA {toolkit.version} cannot compile for sm_{name}; its nvcc has {listed}")
            names.add(name)
            if gpus.asks_for_ptx(text):
                with_ptx.add(name)
        oldest_first = tuple(sorted(names, key=lambda name: (int(name.rstrip("af")), name)))
        if not asked:
            return cls(oldest_first, ArchOverrideMode.NATIVE)
        if force:
            return cls(oldest_first, ArchOverrideMode.FORCE, frozenset(with_ptx))
        return cls(oldest_first, ArchOverrideMode.DEFAULT, frozenset(with_ptx))

    @property
    def asked(self) -> tuple[str, ...]:
        """Return the architectures that the user named, which the wheel must therefore have."""
        if self.mode is ArchOverrideMode.NATIVE:
            return ()
        return self.names

    @property
    def for_shim(self) -> list[str]:
        """Return the names, with `+PTX` after each that gets PTX though it is not the newest."""
        older = [name + gpus.WITH_PTX if name in self.with_ptx else name for name in self.names[:-1]]
        return [*older, *self.names[-1:]]

    @property
    def for_cmake(self) -> str:
        """Return the list as a value of CMAKE_CUDA_ARCHITECTURES, such as `80-real;90`. `-real` means no PTX."""
        older = [name if name in self.with_ptx else f"{name}-real" for name in self.names[:-1]]
        return ";".join([*older, *self.names[-1:]])

    @property
    def for_torch(self) -> str:
        """Return the list as a value of TORCH_CUDA_ARCH_LIST, such as `8.0;9.0+PTX`."""
        dotted = (re.sub(r"(\d[af]?(\+PTX)?)$", r".\1", name) for name in self.for_shim)
        return ";".join(dotted) + "+PTX"

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that give CMake and torch's extension builder the architectures that were asked for."""
        if not self.asked:
            return {}
        return {"CUDAARCHS": self.for_cmake, "TORCH_CUDA_ARCH_LIST": self.for_torch}

    @property
    def nvcc_flags(self) -> list[str]:
        """Return nvcc's -gencode flags for the architectures that were asked for."""
        if not self.asked:
            return []
        return gencode_flags(self.for_shim)


def _list_gpu_codes(nvcc: Path) -> list[int]:
    """Return the numbers of the architectures that nvcc compiles for.

    Raise MachineError, which blames this machine and not the project, if nvcc does not run.
    """
    outcome = process.run([nvcc, "--list-gpu-code"], logged=False)
    offered = sorted(set(map(int, re.findall(r"sm_(\d+)", outcome.output))))
    if outcome.code or not offered:
        raise MachineError(f"nvcc does not run on this machine:\n{outcome.tail(8)}")
    return offered


def _nvcc_accepts(nvcc: Path, name: str) -> bool:
    """Return whether nvcc takes a name with a suffix, such as 90a. Only `nvcc --help` lists such names."""
    # The help puts each name in quotes, as in 'sm_90a'. Matching the closing quote rules out a longer name.
    return f"sm_{name}'" in process.run([nvcc, "--help"], logged=False).output
