"""Models of what ld.so or Windows would load from a set of wheels. Start reading at `simulation`.

The models work on recorded facts: nothing here reads a file or runs a binary.
"""
