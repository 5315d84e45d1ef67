"""Tests of `cuwheel cache`, which measures and prunes cuwheel's cache."""
