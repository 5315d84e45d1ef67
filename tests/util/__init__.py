"""Tests of the plumbing: text, threads, child processes and serialisation."""
