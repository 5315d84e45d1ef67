name: cuwheel build
description: Build a project's wheel with a chosen CUDA toolkit.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  project:
    description: The folder with the project's pyproject.toml or setup.py, an sdist, or a requirement whose sdist is fetched.
    default: .
  cuda:
    description: The CUDA version to build with, such as 12.6, 13.0.2 or latest. Without one, that of torch, or else 13.0.
  torch:
    description: The torch to build against, such as 2.9, 2.9.1 or latest. The wheel will require it.
  torch-index-url:
    description: The address of PyTorch's index or of a mirror, for a build of torch that PyPI lacks.
  cpu-only:
    description: If true, build without CUDA.
  build-requires:
    description: More packages for the build, one on each line.
  build-environment:
    description: Variables for the build as KEY=VALUE, one on each line. A value may use placeholders such as {cuda}.
  before-build:
    description: A shell command to run in the project's folder before each build.
  jobs:
    description: How many compilers to run at once. Without a number, as many as the cores and the memory allow.
  force-arch:
    description: If true, arch overrules the architectures that the build itself names.
  label:
    description: The wheel's local version, such as cu{cuda_nodot}torch{torch}.
  name-suffix:
    description: What to add to the package's name, such as cu{cuda_major}.
  components:
    description: Toolkit components besides the compiler, such as "cublas, cufft". Without any, those that the sources name.
  source:
    description: Where the toolkit comes from. Either auto, or a list of pypi, conda, redist and local.
  mirror:
    description: An address or a folder with a copy of NVIDIA's archives and their manifests.
  lock:
    description: A file that cuwheel toolkit lock wrote. Exactly its files are installed.
  pythons:
    description: The Pythons to build for, such as "3.11, 3.12". Without any, the one that runs cuwheel.
  manylinux:
    description: The glibc to build against, such as 2_28. It needs no container.
  config-setting:
    description: KEY=VALUE for the build backend, one on each line.
  arch:
    description: The GPUs to build for, such as "sm_80, sm_90" or all-major.
  output:
    description: The folder for the wheel. Without one, wheelhouse.
  fail-on:
    description: The findings that fail the step, one of error, warning or never. Without one, error.
  find-links:
    description: Folders of wheels to take dependencies from, one on each line.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to build for and to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  wheel:
    description: The full path of the first wheel.
    value: ${{ steps.build.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.build.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.build.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.build.outputs.report }}
  cuda-version:
    description: The exact version of the toolkit.
    value: ${{ steps.build.outputs.cuda-version }}
  cuda-root:
    description: The toolkit's folder.
    value: ${{ steps.build.outputs.cuda-root }}

runs:
  using: composite
  steps:
    - id: build
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["build"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
