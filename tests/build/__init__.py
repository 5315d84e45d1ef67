"""Tests of `cuwheel build`, which builds a project's wheels."""
