# The parts of a CUDA toolkit. A component needs no entry here to be installed: its name is found in each source.
# Sources: NVIDIA's redistrib manifests for 11.8 to 13.0, its apt and Windows package names, and conda-forge's packages.
oldest: "11.8"
compiler: [nvcc, cudart, cccl]
# Older releases keep these inside nvcc, so they are taken where a source has them.
split_from_nvcc: [crt, nvvm]
# Other names, as they are once prefixes such as `lib` and suffixes such as `-dev` are gone.
aliases:
  compiler: nvcc
  runtime: cudart
  cudadevrt: cudart
  cudart-static: cudart
  driver: cudart # its stub always comes
  thrust: cccl
  cub: cccl
  cudacxx: cccl
  cublaslt: cublas
  nvtoolsext: nvtx
  nvtx3: nvtx
  cusparse-lt: cusparselt
  compute-sanitizer: sanitizer
  cu++filt: cuxxfilt
  nvml-dev: nvml
  visual-profiler: nvvp
  cuda: toolkit
  tools: command-line-tools
# What must be there to link with it. CUDA 11 has no nvJitLink, so these too are taken where a source has them.
needs:
  cusparse: [nvjitlink]
  cusolver: [cublas, cusparse]
  cudss: [cublas]
  cutensor: [cublas]
  cusparselt: [cusparse]
# Each stands for those of its members that the source has.
groups:
  libraries: [cublas, cufft, cufile, curand, cusolver, cusparse, npp, nvfatbin, nvjitlink, nvjpeg, nvrtc, opencl]
  libraries-static: [cublas-static, cufft-static, cufile-static, curand-static, cusolver-static, cusparse-static,
                     npp-static, nvfatbin-static, nvjitlink-static, nvjpeg-static, nvrtc-static]
  compiler-tools: [cuobjdump, cuxxfilt, nvprune]
  command-line-tools: [cuobjdump, cupti, cuxxfilt, nvdisasm, nvprune, nvtx, sanitizer]
  minimal-build: [compiler-tools, profiler]
  toolkit: [libraries, command-line-tools, culibos, nvml, nvptxcompiler, profiler, visual-studio-integration]
  all: [toolkit]
# Add-ons, which NVIDIA publishes in folders of their own.
products: [cudnn, cudss, cusparselt, cutensor, nccl, nvshmem]
# What `all-major` stands for, from this release on, as in nvcc. A build asks its own nvcc instead.
all_major:
  "11.0": [50, 60, 70, 80]
  "11.8": [50, 60, 70, 80, 90]
  "12.8": [50, 60, 70, 80, 90, 100, 120]
  "13.0": [75, 80, 90, 100, 120]
# The component that has each header which the compiler's own lack. Source: the file lists of CUDA 12.6 and 13.0.
headers:
  cublas: [cublas*.h, nvblas.h]
  cudnn: [cudnn*.h]
  cudss: [cudss*.h]
  cufft: [cufft*.h, cudalibxt.h]
  cufile: [cufile.h]
  cupti: [cupti*.h, nvperf_*.h]
  curand: [curand*.h]
  cusolver: [cusolver*.h]
  cusparse: [cusparse.h, cusparse_v2.h]
  cusparselt: [cusparseLt.h]
  cutensor: [cutensor*.h]
  nccl: [nccl.h]
  npp: [npp.h, nppcore.h, nppdefs.h, nppi.h, nppi_*.h, npps.h, npps_*.h]
  nvfatbin: [nvFatbin.h]
  nvjitlink: [nvJitLink.h]
  nvjpeg: [nvjpeg.h]
  nvml: [nvml.h]
  nvptxcompiler: [nvPTXCompiler.h]
  nvrtc: [nvrtc.h]
  nvshmem: [nvshmem*.h]
  nvtx: [nvToolsExt*.h, nvtx3.hpp]
  profiler: [cudaProfiler.h, cuda_profiler_api.h]
# The same for the libraries that libraries.yml does not have, as a linker or CMake names them.
link_libraries:
  culibos: culibos
  cusolver_lapack_static: cusolver-static
  cusolver_metis_static: cusolver-static
  nvidia-ml: nvml
  nvml: nvml
  nvptxcompiler: nvptxcompiler
  nvrtc_builtins_static: nvrtc-static
  nvtx3: nvtx
