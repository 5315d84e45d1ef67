"""Build, wrap, patch, check and smoke-test CUDA wheels."""

__version__ = "0.1.0"
