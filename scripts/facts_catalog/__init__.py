"""Write the facts of NVIDIA's and torch's wheels that come with cuwheel. `scripts/facts.py` starts it.

A wheel's "facts" are its files, its requirements, and what its binaries link and export.
"""
