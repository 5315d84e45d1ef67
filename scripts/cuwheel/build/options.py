"""The settings that the parts of a build read. Each field has the name of its setting, for `Settings.select`."""

from dataclasses import dataclass

from cuwheel.config import FailOn, Ignore


@dataclass(frozen=True)
class BuildOptions:
    """How to build one wheel, and what the wheel must contain. An empty value means that the flag was not given."""

    cuda: str  # the CUDA version that the user asked for
    cpu_only: bool  # build without CUDA
    arch: tuple[str, ...]  # GPU architectures, such as sm_80
    force_arch: bool  # `arch` overrules the architectures that the build itself names
    driver: str  # the oldest NVIDIA driver that the wheel promises to run on
    torch: str  # the torch version to build against
    torch_index_url: str
    host_compiler: str  # auto, system, conda, a compiler's path or an MSVC version
    manylinux: str  # the glibc to build against, such as 2_28
    jobs: int  # how many compilers run at once; 0 to decide by cores and memory
    config_setting: tuple[str, ...]  # KEY=VALUE for the build backend
    build_requires: tuple[str, ...]
    build_constraint: tuple[str, ...]
    no_build_isolation: bool
    build_environment: tuple[str, ...]  # KEY=VALUE environment variables
    before_build: str  # a shell command
    label: str  # a template for the local version, such as cu{cuda_nodot}
    name_suffix: str  # a template for what is added to the package's name
    fail_on: FailOn  # the mildest severity of a finding (a fault in the wheel) that fails the build
    ignore: tuple[Ignore, ...]  # the findings to silence


@dataclass(frozen=True)
class CompilerCacheOptions:
    """Whether to reuse the objects that earlier builds have compiled."""

    no_compiler_cache: bool
    compiler_cache_size: str  # such as 5G
    keep_paths: bool  # let the compilers see the real folders, which rules the cache out


@dataclass(frozen=True)
class FinishOptions:
    """How to copy libraries into a built wheel and tag it."""

    manylinux: str = ""  # the glibc to promise, such as 2_28
    drop_signature: bool = False  # allow editing a signed Windows binary, which loses its signature
    # These two say which dependencies the wheel has, so that the dependencies' DLLs are not copied in.
    python_version: str = ""
    extra: tuple[str, ...] = ()
