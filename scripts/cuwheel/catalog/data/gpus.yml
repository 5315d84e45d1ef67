# GPUs by compute capability.
# A GPU's drivers are taken to be those of the first and last CUDA release that has its target (see releases.yml).
# They have not been compared with NVIDIA's lists of supported products.
#
#   driver       the first branch that supports it; 450 stands for any that CUDA 11 runs on
#   last_driver  the last one, if support has ended
#   tegra        a Jetson or DRIVE part. Machine code is not shared between these and other GPUs.
50: {name: Maxwell, driver: 450, last_driver: 580}
52: {name: Maxwell, driver: 450, last_driver: 580}
60: {name: Pascal, driver: 450, last_driver: 580}
61: {name: Pascal, driver: 450, last_driver: 580}
70: {name: Volta, driver: 450, last_driver: 580}
72: {name: Jetson Xavier, driver: 450, last_driver: 520, tegra: true}
75: {name: Turing, driver: 450}
80: {name: Ampere, driver: 450}
86: {name: Ampere, driver: 455}
87: {name: Jetson Orin, driver: 470, tegra: true}
89: {name: Ada, driver: 520}
90: {name: Hopper, driver: 520}
100: {name: Blackwell, driver: 570}
103: {name: Blackwell, driver: 575}
110: {name: Jetson Thor, driver: 580, tegra: true}
120: {name: Blackwell, driver: 570}
121: {name: Blackwell, driver: 575}
