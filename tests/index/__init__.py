"""Tests of `cuwheel index`, which writes a static package index."""
