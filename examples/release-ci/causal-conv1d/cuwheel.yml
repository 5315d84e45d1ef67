os: [ubuntu-22.04, ubuntu-22.04-arm]
torch: [2.6.0, 2.7.1, 2.8.0, 2.9.1, 2.10.0]
cuda: [11.8, 12, 13.0]
python: [3.10, 3.11, 3.12, 3.13]
free-disk: true
swap: 10
exclude:
  - {os: linux-aarch64, torch: 2.6}
include:
  # torch 2.6 has the old C++ ABI in its build for CUDA 12.4, and the new one in that for 12.6.
  - {os: linux, torch: 2.6.0, cuda: 12.6}
