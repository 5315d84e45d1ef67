"""One list of GPU architectures, checked against nvcc and spelt for each kind of build."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from cuwheel.build.nvcc_shim import Mode, gencode_flags
from cuwheel.catalog import gpus
from cuwheel.errors import InputError, MachineError
from cuwheel.host import toolkit_variables
from cuwheel.results import Toolkit
from cuwheel.util import process


@dataclass(frozen=True)
class Architectures:
    """Machine code for each, and PTX for the newest."""

    names: tuple[str, ...]  # such as 80 and 90a, oldest first
    mode: Mode = Mode.DEFAULT

    @classmethod
    def of(cls, asked: Sequence[str], toolkit: Toolkit, force: bool = False) -> "Architectures":
        """Check the architectures against this nvcc. If none is asked for, `native` will stand for all-major."""
        nvcc = toolkit_variables.nvcc(Path(toolkit.root))
        offered = _offered(nvcc)
        names = set()
        for text in asked or [gpus.ALL_MAJOR]:
            if text.lower() == gpus.ALL_MAJOR:
                names |= {str(gpu.sm) for gpu in gpus.all_major(offered)}
                continue
            name = f"{gpus.parse(text).sm}{gpus.suffix(text)}"
            if gpus.parse(text).sm not in offered or (gpus.suffix(text) and not _accepts(nvcc, name)):
                listed = ", ".join(f"sm_{sm}" for sm in offered)
                raise InputError(f"CUDA {toolkit.version} cannot compile for sm_{name}; its nvcc has {listed}")
            names.add(name)
        oldest_first = tuple(sorted(names, key=lambda name: (int(name.rstrip("af")), name)))
        if not asked:
            return cls(oldest_first, Mode.NATIVE)
        if force:
            return cls(oldest_first, Mode.FORCE)
        return cls(oldest_first, Mode.DEFAULT)

    @property
    def asked(self) -> tuple[str, ...]:
        """Return those that the user named, and so the wheel must have."""
        if self.mode is Mode.NATIVE:
            return ()
        return self.names

    @property
    def for_cmake(self) -> str:
        return ";".join([*(f"{name}-real" for name in self.names[:-1]), *self.names[-1:]])

    @property
    def for_torch(self) -> str:
        dotted = (re.sub(r"(\d[af]?)$", r".\1", name) for name in self.names)
        return ";".join(dotted) + "+PTX"

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that give CMake and torch's extension builder the architectures that were asked for."""
        if not self.asked:
            return {}
        return {"CUDAARCHS": self.for_cmake, "TORCH_CUDA_ARCH_LIST": self.for_torch}

    @property
    def nvcc_flags(self) -> list[str]:
        return gencode_flags(list(self.asked))


def _offered(nvcc: Path) -> list[int]:
    outcome = process.run([nvcc, "--list-gpu-code"], logged=False)
    offered = sorted(set(map(int, re.findall(r"sm_(\d+)", outcome.output))))
    if outcome.code or not offered:
        raise MachineError(f"nvcc does not run on this machine:\n{outcome.tail(8)}")
    return offered


def _accepts(nvcc: Path, name: str) -> bool:
    return f"sm_{name}'" in process.run([nvcc, "--help"], logged=False).output
