"""The settings that the parts of a build read. Each field has the name of its setting, for `Settings.select`."""

from dataclasses import dataclass

from cuwheel.config import FailOn, Ignore


@dataclass(frozen=True)
class BuildOptions:
    """How to build one wheel, and what it must turn out to be. config/settings.py explains each field."""

    cuda: str
    cpu_only: bool
    arch: tuple[str, ...]
    force_arch: bool
    driver: str
    torch: str
    torch_index_url: str
    host_compiler: str
    manylinux: str
    jobs: int
    config_setting: tuple[str, ...]
    build_requires: tuple[str, ...]
    build_constraint: tuple[str, ...]
    no_build_isolation: bool
    build_environment: tuple[str, ...]
    before_build: str
    label: str
    name_suffix: str
    fail_on: FailOn
    ignore: tuple[Ignore, ...]


@dataclass(frozen=True)
class FinishOptions:
    """How to copy libraries into a built wheel and tag it."""

    manylinux: str = ""
    drop_signature: bool = False
    # These two say which dependencies the wheel has, so that the DLLs in those are not copied in.
    python_version: str = ""
    extra: tuple[str, ...] = ()
