"""Tests of the cache folder, atomic files and locks."""
