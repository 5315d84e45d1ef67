"""Tests of the GitHub Actions and workflows."""
