"""Tests of `cuwheel slim`, which makes a wheel's device code smaller."""
