"""The places that a CUDA toolkit can come from: PyPI, conda-forge, NVIDIA's archives and this machine's folders."""
