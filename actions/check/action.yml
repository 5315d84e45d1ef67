name: cuwheel check
description: Predict where a wheel will and will not load, with no GPU.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
    required: true
  project:
    description: The folder whose pyproject.toml has the settings. Without one, the workspace.
  against:
    description: An older wheel or a requirement. What has been lost since it is reported.
  sarif-file:
    description: A file to write the findings to as SARIF, for code scanning.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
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
  constraint:
    description: "pip constraints files for the wheel's dependencies; they may include other files. Give one on each line."
  extra:
    description: "The extras to install the wheel with."
  platform:
    description: "The platform to fetch a requirement or a toolkit for, such as manylinux_2_28_aarch64. Default: this machine."
  python-version:
    description: "The Python to fetch a requirement and resolve dependencies for, such as 3.12. Default: this Python."
  cuda:
    description: "The CUDA version that the wheel is built with, such as 12.6, 13.0.2 or latest. Default: for a build, that of the lock file or of torch, else 13.0."
  torch:
    description: "The torch that the wheel is built against: 2.9, 2.9.1 or latest. Default: for a build, what the project needs."
  torch-index-url:
    description: "A URL or a folder with the CUDA builds of torch that PyPI lacks. Default: PyTorch's index."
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
  # End of what scripts/generate.py writes.

outputs:
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.check.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.check.outputs.report }}
  errors:
    description: The number of errors.
    value: ${{ steps.check.outputs.errors }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.check.outputs.warnings }}

runs:
  using: composite
  steps:
    - id: check
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["check"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
