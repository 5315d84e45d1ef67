"""Tests of the clients for package indexes, conda-forge and GitHub's API."""
