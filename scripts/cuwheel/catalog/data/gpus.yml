# GPUs by compute capability.
# Sources: the targets are those that each release's `nvcc --list-gpu-code` prints, and the suffixes those in its --help;
# tests/catalog/test_gpus.py compares them from 12.0 on. The products are from NVIDIA's list of CUDA GPUs. A GPU's drivers
# are taken to be those of the first and last CUDA release that has its target (see releases.yml). They have not been
# compared with NVIDIA's lists of supported products.
#
# Every target of every release in releases.yml must be here: one that is not is taken to be beyond those releases.
#
#   driver       the first branch that supports it; 450 stands for any that CUDA 11 runs on
#   last_driver  the last one, if support has ended
#   cuda         the first release whose nvcc has its target, if that is after 11.0
#   last_cuda    the last one
#   suffixes     those that its target may have, as in sm_90a
#   rare         reports leave it out unless --arch names it: it is obsolete, in no computer, or has been renumbered
#   tegra        a Jetson or DRIVE part. Machine code is not shared between these and other GPUs.
#   products     a pattern for the names of cards, in lower case
35: {name: Kepler, driver: 450, last_driver: 470, last_cuda: "11.8", rare: true}
37: {name: Kepler, driver: 450, last_driver: 470, last_cuda: "11.8", rare: true}
50: {name: Maxwell, driver: 450, last_driver: 580, last_cuda: "12.9", products: 'm10'}
52: {name: Maxwell, driver: 450, last_driver: 580, last_cuda: "12.9", products: 'm40|m60|gtx 9[5-8]0'}
53: {name: Jetson Nano, last_cuda: "12.9", rare: true, tegra: true}
60: {name: Pascal, driver: 450, last_driver: 580, last_cuda: "12.9", products: 'p100'}
61: {name: Pascal, driver: 450, last_driver: 580, last_cuda: "12.9", products: 'p4|p40|gtx 10[5-8]0(ti)?'}
62: {name: Jetson TX2, last_cuda: "12.9", rare: true, tegra: true}
70: {name: Volta, driver: 450, last_driver: 580, last_cuda: "12.9", products: 'v100s?|titan v'}
72: {name: Jetson Xavier, driver: 450, last_driver: 520, last_cuda: "12.9", tegra: true}
75: {name: Turing, driver: 450, products: 't4g?|gtx 16[56]0(ti)?|rtx 20[6-8]0(ti)?'}
80: {name: Ampere, driver: 450, products: 'a100|a30|a800'}
86: {name: Ampere, driver: 455, cuda: "11.1", products: 'a2|a10g?|a16|a40|rtx a[2-6][05]00|rtx 30[5-9]0(ti)?'}
87: {name: Jetson Orin, driver: 470, cuda: "11.4", tegra: true}
88: {name: Ampere Tegra, driver: 580, cuda: "13.0", rare: true, tegra: true}
89: {name: Ada, driver: 520, cuda: "11.8", products: 'l4|l20|l40s?|rtx \d000 ada|rtx 40[5-9]0(ti)?'}
90: {name: Hopper, driver: 520, cuda: "11.8", suffixes: a, products: 'h20|h100|h200|h800|gh200'}
100: {name: Blackwell, driver: 570, cuda: "12.8", suffixes: af, products: 'b100|b200|gb200'}
101: {name: Jetson Thor, driver: 570, cuda: "12.8", last_cuda: "12.9", suffixes: af, rare: true, tegra: true} # now 110
103: {name: Blackwell, driver: 575, cuda: "12.9", suffixes: af, products: 'b300|gb300'}
107: {name: Rubin, driver: 611, cuda: "13.4", suffixes: af} # its driver is not known, but is newer than 13.3's
110: {name: Jetson Thor, driver: 580, cuda: "13.0", suffixes: af, tegra: true}
120: {name: Blackwell, driver: 570, cuda: "12.8", suffixes: af, products: 'rtx 50[5-9]0(ti)?|rtx pro [2-6][05]00'}
121: {name: Blackwell, driver: 575, cuda: "12.9", suffixes: af, products: 'gb10'}
