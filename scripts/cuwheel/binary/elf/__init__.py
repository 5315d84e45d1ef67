"""ELF, the format of Linux's libraries and programs.

The reader is exported here. `editor` is imported on its own, since it brings pyelftools with it.
"""

from cuwheel.binary.elf.constants import MAGIC
from cuwheel.binary.elf.reader import fatbins_in, imported_variables, read, read_needs

__all__ = ["MAGIC", "fatbins_in", "imported_variables", "read", "read_needs"]
