"""Builds the ABI catalog. scripts/abi.py starts it."""
