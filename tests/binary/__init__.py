"""Tests of reading and editing ELF files, PE files and CUDA device code."""
