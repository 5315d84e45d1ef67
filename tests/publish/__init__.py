"""Tests of `cuwheel publish`, which uploads wheels to a GitHub Release."""
