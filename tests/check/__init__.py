"""Tests of `cuwheel check`, which predicts where a wheel will load."""
