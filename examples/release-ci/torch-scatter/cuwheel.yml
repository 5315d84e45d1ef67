os: [ubuntu-22.04, ubuntu-22.04-arm, windows-2022]
torch: [2.8.0]
cuda: [cpu, cu126, cu128, cu129]
python: [3.9, 3.10, 3.11, 3.12, 3.13]
arch: [5.0, 6.0, 7.0, 7.5, 8.0, 8.6, 9.0]
free-disk: true
exclude:
  - {os: linux-aarch64, cuda: 12}
include:
  - {cuda: cu129, arch: [7.0, 7.5, 8.0, 8.6, 9.0, 10.0, 12.0]}
  - {os: windows, arch: 6.0}
