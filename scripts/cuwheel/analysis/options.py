"""The settings that the rules read."""

from dataclasses import dataclass

from cuwheel.catalog import gpus, releases
from cuwheel.config import Ignore
from cuwheel.wheel.target import Target


@dataclass(frozen=True)
class CheckOptions:
    """What the analysis needs of the settings. Each field has the name of its setting, for `Settings.select`."""

    platform: str = ""
    python_version: str = ""
    extra: tuple[str, ...] = ()
    cuda: str = ""  # the version that the wheel is said to be built with
    arch: tuple[str, ...] = ()  # the GPUs that it must serve
    driver: str = ""  # the oldest that it promises
    no_lowest: bool = False
    import_first: tuple[str, ...] = ()
    preload: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    ignore: tuple[Ignore, ...] = ()

    def validate(self) -> None:
        """Refuse a platform, Python, architecture or driver that cannot be read, before any slow work."""
        Target.from_options(self.platform, self.python_version)
        for arch in self.arch:
            if arch.lower() != gpus.ALL_MAJOR:
                gpus.parse(arch)
        if self.driver:
            releases.parse_driver(self.driver)
