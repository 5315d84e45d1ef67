"""Tests of `cuwheel wrap`, which makes a wheel open CUDA's libraries at their first call."""
