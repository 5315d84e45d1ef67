"""Hold the settings that control how a wheel is slimmed."""

from dataclasses import dataclass

from cuwheel.errors import InputError

_HIGHEST_LEVEL = 19  # Zstandard's higher levels need far more memory to decompress


@dataclass(frozen=True)
class SlimOptions:
    """What `slim` needs of the settings, besides the GPUs and the driver. Each field has the name of its setting."""

    slim_level: int = _HIGHEST_LEVEL
    drop_signature: bool = False

    def validate(self) -> None:
        """Raise if the level is out of range."""
        if not 1 <= self.slim_level <= _HIGHEST_LEVEL:
            raise InputError(f"--slim-level must be from 1 to {_HIGHEST_LEVEL}, not {self.slim_level}")
