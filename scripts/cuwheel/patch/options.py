"""The settings that `cuwheel patch` reads, apart from those of the check that it runs."""

from dataclasses import dataclass

from cuwheel.config import LowerBoundPolicy
from cuwheel.errors import InputError


@dataclass(frozen=True)
class PatchOptions:
    """What patch needs of the settings. Each field has the name of its setting, for `Settings.select`."""

    bounds: LowerBoundPolicy  # a CUDA package's lower bound comes from the build's CUDA, or from the symbols in use
    preloader: bool  # code may be added that loads dependencies' libraries from any folder on sys.path
    relax: bool  # a declared requirement may be made wider
    drop_signature: bool  # a signed Windows binary may be edited, which voids its signature

    def validate(self) -> None:
        """Refuse options that contradict each other."""
        if self.relax and self.bounds != LowerBoundPolicy.SYMBOLS:
            raise InputError("--relax goes with --bounds symbols")
