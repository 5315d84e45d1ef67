"""Read and edit ELF, the format of Linux's libraries and programs.

The reader is exported here. `editor` must be imported separately, because it imports pyelftools.

A fatbin is the container in which nvcc embeds GPU code. A relocatable one holds code that is yet to be linked. A file's
"needs" are the libraries that it links, and `read` returns a record of the whole file.

`MAGIC` is an ELF file's first bytes. `imported_variables` gives the imported symbols that are data, and not functions.
"""

from cuwheel.binary.elf.constants import MAGIC
from cuwheel.binary.elf.reader import (
    fatbin_sections,
    fatbins_in,
    imported_variables,
    is_program,
    read,
    read_needs,
    relocatable_fatbins_in,
)

__all__ = [
    "MAGIC",
    "fatbin_sections",
    "fatbins_in",
    "imported_variables",
    "is_program",
    "read",
    "read_needs",
    "relocatable_fatbins_in",
]
