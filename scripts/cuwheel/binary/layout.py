from cuwheel.binary.elf.constants import DT_RUNPATH, PT_DYNAMIC  # ALIAS
from cuwheel.binary.elf.layout import ElfLayout as Layout

__all__ = ["DT_RUNPATH", "PT_DYNAMIC", "Layout"]
