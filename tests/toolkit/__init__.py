"""Tests of `cuwheel toolkit`, which installs a CUDA toolkit."""
