# torch's builds and libraries.
# Sources: PyTorch's release compatibility matrix; the file lists of its wheels on PyPI, from 2.5 to 2.14; and, for
# aarch64, the listing of PyTorch's index that Comfy-Forge/cuda-wheels took in August 2026. 2.14 is taken to be as 2.13.
#
# Each minor release. Where PyTorch's index can be asked, only `pypi` is used.
#   patches   how many versions it has: 2 for 2.9.0 and 2.9.1
#   cuda      the CUDA releases of its builds for Linux x86-64 and for Windows
#   aarch64   those of its builds for Linux on aarch64
#   pypi      that of its build on PyPI, for Linux x86-64
#   python    the Pythons that it has on every system
releases:
  "2.5":
    patches: 2
    cuda: ["11.8", "12.1", "12.4"]
    aarch64: ["12.4"]
    pypi: "12.4"
    python: ["3.9", "3.10", "3.11", "3.12"]
  "2.6":
    patches: 1
    cuda: ["11.8", "12.4", "12.6"]
    aarch64: ["12.6"]
    pypi: "12.4"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13"]
  "2.7":
    patches: 2
    cuda: ["11.8", "12.6", "12.8"]
    aarch64: ["12.8"]
    pypi: "12.6"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t"]
  "2.8":
    patches: 1
    cuda: ["12.6", "12.8", "12.9"]
    aarch64: ["12.9"]
    pypi: "12.8"
    python: ["3.9", "3.10", "3.11", "3.12", "3.13", "3.13t"]
  "2.9":
    patches: 2
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "12.8"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.10":
    patches: 1
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "12.8"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.11":
    patches: 1
    cuda: ["12.6", "12.8", "13.0"]
    aarch64: ["12.6", "12.8", "13.0"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.13t", "3.14", "3.14t"]
  "2.12":
    patches: 2
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
  "2.13":
    patches: 1
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
  "2.14":
    patches: 2
    cuda: ["12.6", "13.0", "13.2"]
    aarch64: ["12.6", "13.0", "13.2"]
    pypi: "13.0"
    python: ["3.10", "3.11", "3.12", "3.13", "3.14", "3.14t"]
# Its own libraries, without `lib` and the file's suffix.
libraries:
  - c10
  - c10_cuda
  - caffe2_nvrtc
  - shm
  - torch
  - torch_cpu
  - torch_cuda
  - torch_cuda_linalg
  - torch_global_deps
  - torch_nvshmem
  - torch_python
# The namespaces of its C++ interface, which changes with each minor release.
namespaces: [at, c10, c10d, caffe2, torch]
