"""Stand between a build and its compilers on Linux, so that a compile is the same from any folder, and can be cached.

A build runs this package once for each source file, outside cuwheel's environment. So it imports only the standard
library. cuwheel/build/compiler_scripts.py puts it in the compilers' place.
"""
