"""The settings that `cuwheel patch` reads, apart from those of the check that it runs."""

from dataclasses import dataclass

from cuwheel.errors import InputError
from cuwheel.util.enums import StrEnum


class Bounds(StrEnum):
    """What decides the lowest version in a requirement on a CUDA package."""

    BUILD = "build"  # the CUDA that the wheel was built with
    SYMBOLS = "symbols"  # the oldest version that has every symbol that the wheel imports


@dataclass(frozen=True)
class PatchOptions:
    """What patch needs of the settings. Each field has the name of its setting, for `Settings.select`."""

    bounds: str  # a value of `Bounds`
    preloader: bool  # code may be added that loads dependencies' libraries from any folder on sys.path
    relax: bool  # a declared requirement may be made wider
    drop_signature: bool  # a signed Windows binary may be edited, which voids its signature

    def validate(self) -> None:
        """Refuse options that contradict each other."""
        if self.relax and self.bounds != Bounds.SYMBOLS:
            raise InputError("--relax goes with --bounds symbols")
