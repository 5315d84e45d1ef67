# yaml-language-server: $schema=../schemas/cuwheel.schema.json
# This project has no GPU runner, so its own workflows build the example, check it and import it.
project: examples/gemm
os: [linux, windows]
cuda: [12.8, 13.0]
python: [3.10, 3.13]
arch: [sm_80, sm_90]
