"""Read and rewrite wheels: the zip, its metadata and tags, and the "facts" that cuwheel extracts from a wheel.

A member is a file in the zip, named by its path there.
"""
