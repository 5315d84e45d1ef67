"""Build, wrap, patch, check and smoke-test CUDA wheels."""

__version__ = "0.2.0"
