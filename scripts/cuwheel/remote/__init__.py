"""Clients for package indexes, conda-forge and GitHub's API."""
