"""Read, edit and write native binaries: ELF files, PE files, and the CUDA device code in them.

`elf` and `pe` read a file into the small frozen records of `facts`. `edit` applies a `change` and verifies the result.
"""
