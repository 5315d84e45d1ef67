"""Model what ld.so or Windows would load from a set of wheels. Start reading at `simulation`.

The models work on records of what was read from the wheels earlier: nothing here reads a file or runs a binary.
"""
