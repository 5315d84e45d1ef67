# torch's builds and libraries.
# Sources: PyTorch's release compatibility matrix, and the file lists of its wheels from 2.5 to 2.14.
#
# The CUDA releases that each torch was built for. This is used only where PyTorch's index cannot be asked.
builds:
  "2.5": ["11.8", "12.1", "12.4"]
  "2.6": ["11.8", "12.4", "12.6"]
  "2.7": ["11.8", "12.6", "12.8"]
  "2.8": ["12.6", "12.8", "12.9"]
  "2.9": ["12.6", "12.8", "13.0"]
  "2.10": ["12.6", "12.8", "13.0"]
  "2.11": ["12.6", "12.8", "13.0"]
  "2.12": ["12.6", "13.0", "13.2"]
  "2.13": ["12.6", "13.0", "13.2"]
  "2.14": ["12.6", "13.0", "13.2"]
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
