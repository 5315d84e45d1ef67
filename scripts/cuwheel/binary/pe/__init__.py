"""Read and edit PE, the format of Windows' DLLs and programs.

The reader is exported here. `editor` is imported separately, by the commands that edit. `read_needs` gives the DLLs
that a file imports, and `module_name` the file name that Windows looks for when given a DLL's name.

A fatbin is the container in which nvcc embeds GPU code. A relocatable one holds code that is yet to be linked. `MAGIC`
is a PE file's first bytes, `SUFFIXES` are the endings of its name, and `read` returns a record of the whole file.
"""

from cuwheel.binary.pe.constants import MAGIC, SUFFIXES
from cuwheel.binary.pe.reader import fatbin_sections, fatbins_in, module_name, read, read_needs, relocatable_fatbins_in

__all__ = [
    "MAGIC",
    "SUFFIXES",
    "fatbin_sections",
    "fatbins_in",
    "module_name",
    "read",
    "read_needs",
    "relocatable_fatbins_in",
]
