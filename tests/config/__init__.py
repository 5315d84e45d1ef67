"""Tests of the settings, from flags, variables and pyproject.toml."""
