"""What a command found on this machine, or installed there. The field names are those of the JSON output.

A component is one part of the CUDA toolkit, such as cublas.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Toolkit:
    """An installed CUDA toolkit."""

    version: str
    root: str  # the folder for CUDA_HOME
    source: str  # where it came from, such as conda
    components: dict[str, str]  # the version of each part, such as nvcc or cublas


@dataclass(frozen=True)
class Available:
    """A CUDA release that can be installed."""

    version: str
    sources: tuple[str, ...]  # the places that offer it, such as pypi or conda
    installed: tuple[str, ...]  # the roots of its copies in the cache


@dataclass(frozen=True)
class GpuFound:
    """One of this machine's GPUs."""

    index: int
    name: str
    arch: str = ""  # such as sm_90
    total_mib: int | None = None
    free_mib: int | None = None

    def __str__(self) -> str:
        details = []
        if self.arch:
            details.append(self.arch)
        if self.total_mib:
            details.append(f"{self.free_mib} of {self.total_mib} MiB free")
        if not details:
            return self.name
        return f"{self.name} ({', '.join(details)})"


@dataclass(frozen=True)
class Runner:
    """The NVIDIA driver and the GPUs of the machine that runs the tests."""

    driver: str | None
    cuda: str | None  # the newest CUDA that the driver supports
    gpus: tuple[GpuFound, ...]
    visible_devices: str | None  # the value of CUDA_VISIBLE_DEVICES
    problem: str | None  # why there is no GPU to use
    sick: bool  # it should have a working GPU, and has none

    def __str__(self) -> str:
        if self.sick:
            return f"faulty: {self.problem}"
        if not self.gpus:
            return f"no GPU: {self.problem}"
        versions = []
        if self.driver:
            versions.append(f"driver {self.driver}")
        if self.cuda:
            versions.append(f"CUDA {self.cuda}")
        parts = [", ".join(map(str, self.gpus))]
        if versions:
            parts.append(", ".join(versions))
        if self.visible_devices:
            parts.append(f"CUDA_VISIBLE_DEVICES={self.visible_devices}")
        return "; ".join(parts)


@dataclass(frozen=True)
class System:
    """The Python environment that `doctor` looked at."""

    python: str
    platform: str
    variables: dict[str, str]  # the environment variables that bear on loading CUDA
    packages: dict[str, str]  # the version of each installed package that affects loading CUDA


@dataclass(frozen=True)
class CacheContents:
    """The entries of one kind in the cache, such as all toolkits."""

    kind: str
    bytes: int
    entries: int  # an entry is what pruning removes as a whole


@dataclass(frozen=True)
class CacheUse:
    """How much disk the cache takes."""

    root: str
    bytes: int
    max_bytes: int | None  # what pruning would bring it down to; None for no bound
    contents: tuple[CacheContents, ...] = ()


@dataclass(frozen=True)
class CompilerCacheUse:
    """How the calls of a build's compilers were served."""

    hits: int  # from the cache
    misses: int  # compiled, and stored
    uncacheable: int  # compiled in a way that the cache cannot repeat, such as together with a link
