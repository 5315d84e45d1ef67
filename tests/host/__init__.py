"""Tests of finding this machine's driver, GPUs and Pythons."""
