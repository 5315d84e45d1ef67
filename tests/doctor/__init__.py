"""Tests of `cuwheel doctor`, which says why an installed package does not load."""
