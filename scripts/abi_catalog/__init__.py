"""Build the ABI catalog of NVIDIA's libraries from their headers. scripts/abi.py starts this package."""
