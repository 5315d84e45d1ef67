os: [ubuntu-22.04, windows-2022]
cuda: [11.8.0, 12.1.1, 12.2.2, 12.3.2, 12.4.1, 12.5.1, 13.0.2, 13.2.1]
python: [3.9]
build: each-version
arch: [60, 61, 70, 75, 80, 86, 89, 90]  # CUDA 13 takes those that it has
exclude:
  - {os: windows, cuda: [12.1, 12.2, 12.3]}
include:
  - {cuda: 11.8, arch: [60, 61, 70, 75, 80, 86, 89]}  # it cannot compile the code for Hopper
