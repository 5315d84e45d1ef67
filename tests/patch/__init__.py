"""Tests of `cuwheel patch`, which edits a wheel so that it loads."""
