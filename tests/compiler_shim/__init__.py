"""Tests of the program that runs a build's compilers through the compiler cache."""
