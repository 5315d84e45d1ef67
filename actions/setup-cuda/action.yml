name: cuwheel setup-cuda
description: Install a CUDA toolkit in seconds, verified and without root. It takes Jimver/cuda-toolkit's inputs.
branding: {icon: package, color: green}

inputs:
  cuda:
    description: The CUDA version, such as 12, 12.6, 12.6.3 or latest. Without one, the lock's, or else 13.2.0.
  components:
    description: What to install besides the compiler, such as "cublas, cufft-static, cudnn=9". With none named, the whole toolkit.
  sub-packages:
    description: More components, as a JSON array such as ["nvcc", "cudart-dev"].
  non-cuda-sub-packages:
    description: More components, as a JSON array such as ["libcublas-dev"]. Given alone, they add to the whole toolkit.
  cache-dir:
    description: Where toolkits are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
  method:
    description: Has no meaning here.
  linux-local-args:
    description: Has no meaning here.
  use-github-cache:
    description: Has no meaning here.
  use-local-cache:
    description: Has no meaning here.
  log-file-suffix:
    description: Has no meaning here.
  # scripts/generate.py writes what follows, from the table of options.
  max-size:
    description: "The size to prune the cache to, such as 20G or none; on a self-hosted runner, each action prunes to it. Default: 50G, for toolkit prune 10G."
  index-url:
    description: "The package index. Default: pip's or uv's."
  extra-index-url:
    description: "More package indexes, which are searched first."
  find-links:
    description: "Folders or pages of wheels. Give one on each line."
  no-index:
    description: "Use only find-links and the cache. Give true or false."
  platform:
    description: "The platform to fetch a requirement or a toolkit for, such as manylinux_2_28_aarch64. Default: this machine."
  source:
    description: "auto, or a list of the sources pypi, conda, redist and local. Default: auto."
  mirror:
    description: "For redist: a URL or a folder with NVIDIA's archives and their manifests. Default: NVIDIA's server."
  conda-channel:
    description: "A URL or a folder that mirrors conda-forge. Default: conda-forge."
  local:
    description: "For local: toolkits, environments or folders of archives. Give one on each line. Default: the usual places."
  lock:
    description: "The toolkit's lock file; without it, toolkit lock writes cuwheel-toolkit.lock."
  # End of what scripts/generate.py writes.

outputs:
  cuda:
    description: The version that was installed.
    value: ${{ steps.install.outputs.cuda }}
  CUDA_PATH:
    description: The toolkit's folder.
    value: ${{ steps.install.outputs.CUDA_PATH }}

runs:
  using: composite
  steps:
    - id: install
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["setup-cuda"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
