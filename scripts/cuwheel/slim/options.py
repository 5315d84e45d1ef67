"""Hold the settings of `cuwheel slim`, which makes a wheel smaller by dropping and recompressing its GPU code."""

from dataclasses import dataclass

from cuwheel.errors import InputError

_HIGHEST_LEVEL = 19  # Zstandard's higher levels need far more memory to decompress


@dataclass(frozen=True)
class SlimOptions:
    """What `slim` needs of the settings, besides the GPUs and the driver. Each field has the name of its setting."""

    slim_level: int = _HIGHEST_LEVEL  # the Zstandard level at which GPU code is compressed
    drop_signature: bool = False  # edit a signed Windows DLL too, and remove the signature that the edit would break
    strip_debug: bool = False  # remove the debug sections of the binaries
    debug_dir: str = ""  # where the binaries are kept as they were before they were stripped

    @property
    def strips(self) -> bool:
        """Return whether debug sections are to go. A folder for them implies that."""
        return self.strip_debug or bool(self.debug_dir)

    def validate(self) -> None:
        """Raise if the level is out of range."""
        if not 1 <= self.slim_level <= _HIGHEST_LEVEL:
            raise InputError(f"--slim-level must be from 1 to {_HIGHEST_LEVEL}, not {self.slim_level}")
