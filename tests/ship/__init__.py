"""Tests of `cuwheel ship`, which builds, fixes, checks and tests a wheel."""
