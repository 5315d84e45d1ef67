"""Tests of reading and rewriting wheels."""
