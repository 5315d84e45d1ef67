"""ELF and PE files and the device code in them, read into small frozen records."""
