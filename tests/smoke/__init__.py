"""Tests of `cuwheel smoke`, which installs a wheel and really imports it."""
