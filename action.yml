name: cuwheel
description: Install CUDA, build a wheel, make it load on every user's machine, and prove that it does.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  project:
    description: The folder with the project's pyproject.toml or setup.py, an sdist, or a requirement whose sdist is fetched.
    default: .
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to build for and to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
  # scripts/generate.py writes what follows, from the table of options.
  output:
    description: "The folder for the wheel, or for the index. Default: wheelhouse."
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
  constraint:
    description: "pip constraints files for the wheel's dependencies; they may include other files. Give one on each line."
  extra:
    description: "The extras to install the wheel with."
  cuda:
    description: "The CUDA version that the wheel is built with, such as 12.6, 13.0.2 or latest. Default: for a build, that of the lock file or of torch, else 13.0."
  components:
    description: "Toolkit components besides the compiler, such as cublas,cufft. Default: for a build, those that its source files use."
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
  pythons:
    description: "The Pythons to build for, as versions or paths. Default: the one that runs cuwheel."
  host-compiler:
    description: "auto, system, conda, the path of a C++ compiler or, on Windows, an MSVC version. Default: auto."
  manylinux:
    description: "The oldest glibc to support, such as 2_28; no effect on Windows."
  config-setting:
    description: "Settings for the build backend, as KEY=VALUE. Give one on each line."
  build-constraint:
    description: "pip constraints files for the build's requirements. Give one on each line."
  no-build-isolation:
    description: "Build with the packages that are installed already. Give true or false."
  torch:
    description: "The torch that the wheel is built against: 2.9, 2.9.1 or latest. Default: for a build, what the project needs."
  torch-index-url:
    description: "A URL or a folder with the CUDA builds of torch that PyPI lacks. Default: PyTorch's index."
  build-requires:
    description: "More packages for the build. Give one on each line."
  build-environment:
    description: "Variables for the build, as KEY=VALUE or a TOML table; they may use placeholders. Give one on each line."
  before-build:
    description: "A shell command to run in the project's folder before each build."
  jobs:
    description: "How many compilers to run at once. Default: what the cores and the memory allow."
  force-arch:
    description: "Let arch override the architectures in the project's build files. Give true or false."
  cpu-only:
    description: "Build or test a wheel that does not use CUDA. Give true or false."
  label:
    description: "The wheel's local version, such as cu{cuda_nodot}torch{torch}."
  name-suffix:
    description: "What to add to the package's name, such as cu{cuda_major}."
  no-compiler-cache:
    description: "Neither use nor fill the compiler cache. Give true or false."
  compiler-cache-size:
    description: "The size limit of the compiler cache, such as 20G or none. Default: 5G."
  keep-paths:
    description: "Keep this machine's paths in the binaries, which turns the compiler cache off. Give true or false."
  build-timeout:
    description: "Stop the build after this many seconds, so that a later run can continue it. Default: no limit."
  majors:
    description: "The CUDA major versions that the wheel must run with, such as 12,13. Default: all that are compatible."
  default-major:
    description: "The CUDA major whose libraries a plain install brings: 12, build or none."
  wrap-only:
    description: "Patterns for the binaries to wrap, by path or by name. Give one on each line. Default: all."
  collapse:
    description: "Of a library's builds for several CUDA versions, keep the fewest that are needed. Give true or false."
  aliases:
    description: "Also give each library the file names for these CUDA releases, such as 12.6,13.0."
  slim:
    description: "Make the device code smaller, as far as arch and driver allow. Give true or false."
  slim-level:
    description: "How hard to compress device code, from 1 to 19. Default: 19."
  strip-debug:
    description: "When slimming, also strip the debug sections of ELF files. Give true or false."
  debug-dir:
    description: "When slimming, strip debug sections, and keep each binary as it was in this folder."
  bounds:
    description: "The lowest versions to require: build for the build's CUDA, or symbols for the oldest with every symbol. Default: build."
  preloader:
    description: "Add a Python module that loads libraries by full path, where a search path is not enough. Give true or false."
  relax:
    description: "With bounds symbols, also widen the bounds that the wheel declares. Give true or false."
  drop-signature:
    description: "Edit a signed Windows binary, which loses its signature. Give true or false."
  arch:
    description: "The GPUs to support, as sm_80, 80, 8.0, 8.0+PTX, sm_90a or all-major."
  driver:
    description: "The oldest driver to support, as 535, 535.104.05 or a CUDA version such as 12.2."
  fail-on:
    description: "What makes the exit code 1: error, warning or never. Default: error."
  no-lowest:
    description: "Skip the steps that download old releases: check's search for the lowest working versions, its tests with older torch, and smoke's import with the lowest versions. Give true or false."
  with:
    description: "A package that the wheel needs and does not require, such as torch. Give one on each line."
  max-wheel-size:
    description: "The size above which a wheel is an error, such as 100MiB or none. Default: a warning near PyPI's limit."
  require-gpu:
    description: "Fail if there is no GPU, instead of skipping the tests. Give true or false."
  test-command:
    description: "A shell command that tests the installed wheel on a GPU. Default: pytest, on the project's tests folder."
  test-requires:
    description: "Packages that the test command needs. Give one on each line."
  no-old-cuda:
    description: "Skip the import with an old CUDA on the search path, and its download. Give true or false."
  import-timeout:
    description: "The seconds that an import may take. Default: 300."
  test-timeout:
    description: "The seconds that the tests may take. Default: 3600."
  jit-seconds:
    description: "The seconds to spend compiling PTX, on each model of GPU. Default: 60."
  junit:
    description: "Also write the report to this file, as JUnit XML."
  cpu-tests:
    description: "Run the tests on a machine without a GPU too, as is always done with cpu-only. Give true or false."
  # End of what scripts/generate.py writes.

outputs:
  wheel:
    description: The full path of the first wheel. It is set for a wheel that fails its check too.
    value: ${{ steps.ship.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.ship.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.ship.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.ship.outputs.report }}
  errors:
    description: The number of errors.
    value: ${{ steps.ship.outputs.errors }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.ship.outputs.warnings }}
  cuda-version:
    description: The exact version of the toolkit.
    value: ${{ steps.ship.outputs.cuda-version }}
  cuda-root:
    description: The toolkit's folder.
    value: ${{ steps.ship.outputs.cuda-root }}

runs:
  using: composite
  steps:
    - id: ship
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["ship"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "scripts", "action.py"), run_name="__main__")
