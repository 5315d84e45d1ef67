"""Hold the settings that control how a wheel is checked."""

from dataclasses import dataclass

from cuwheel.catalog import gpus, releases
from cuwheel.config import Ignore
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class CheckOptions:
    """What the analysis needs of the settings. Each field has the name of its setting, for `Settings.select`."""

    platform: str = ""  # the platform to check for, if the wheel's tag leaves a choice
    python_version: str = ""  # the Python to check for, if the wheel's tag leaves a choice
    extra: tuple[str, ...] = ()  # the extras to install the wheel with
    cuda: str = ""  # the version that the wheel is said to be built with
    arch: tuple[str, ...] = ()  # the GPUs that it must serve
    driver: str = ""  # the oldest NVIDIA driver that it must work with
    no_lowest: bool = False  # skip the search for the lowest working versions, and the tests with older torch
    with_: tuple[str, ...] = ()  # requirements for what its users install beside it
    import_first: tuple[str, ...] = ()  # modules that users import before the wheel's own
    preload: tuple[str, ...] = ()  # patterns for libraries that are loaded before the import
    optional: tuple[str, ...] = ()  # patterns for the wheel's binaries that it can do without
    ignore: tuple[Ignore, ...] = ()  # the findings to silence

    def validate(self) -> None:
        """Raise if the platform, Python, architecture or driver is invalid. The parsed values are discarded."""
        Target.from_options(self.platform, self.python_version)
        for arch in self.arch:
            if arch.lower() != gpus.ALL_MAJOR:
                gpus.parse(arch)
        if self.driver:
            releases.parse_driver(self.driver)
