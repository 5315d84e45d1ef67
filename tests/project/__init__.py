"""Tests of the repository as a whole: its manual, packaging and promises to earlier releases."""
