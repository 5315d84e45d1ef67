"""Tests of `cuwheel plan`, which turns a list of systems and versions into CI jobs."""
