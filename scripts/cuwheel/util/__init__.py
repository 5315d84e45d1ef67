"""Plumbing that has nothing to do with CUDA: text, threads, child processes and serialisation."""
