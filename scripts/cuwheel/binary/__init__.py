"""Read, edit and write native binaries: ELF files, PE files, and the CUDA device code in them.

The modules `elf` and `pe` read a file into the small frozen records of the module `facts`. The module `edit` applies a
`Change` to a file and verifies the result.
"""
