"""Tests of the tables of what is known about CUDA and the platforms."""
