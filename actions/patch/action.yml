name: cuwheel patch
description: Mend a wheel's search paths and requirements.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
    required: true
  project:
    description: The folder whose pyproject.toml has the settings. Without one, the workspace.
  output:
    description: The folder for the wheel. Without one, wheelhouse.
  bounds:
    description: The lower bounds to give NVIDIA's packages. Either build, the default, or symbols.
  relax:
    description: If true, bounds by symbols may also widen those that the wheel declares.
  preloader:
    description: If true, add Python code that loads the libraries that no search path can reach.
  drop-signature:
    description: If true, edit a signed Windows binary, which loses its signature.
  dry-run:
    description: If true, report the edits and write nothing.
  arch:
    description: The GPUs that the wheel must serve, such as "sm_80, sm_90" or all-major.
  driver:
    description: The oldest driver that the wheel promises, such as 580.
  fail-on:
    description: The findings that fail the step, one of error, warning or never. Without one, error.
  platform:
    description: The platform to fetch a requirement for, such as win_amd64.
  python-version:
    description: The Python to fetch a requirement and resolve dependencies for, such as 3.12.
  extra:
    description: The extras to take the wheel as installed with.
  find-links:
    description: Folders of wheels to take dependencies from, one on each line.
  constraint:
    description: Constraints files for the wheel's dependencies, one on each line.
  cuda:
    description: The CUDA version that the wheels were built with, where their binaries do not say.
  torch:
    description: The torch that the wheels were built against, such as 2.9. It is taken for that CUDA version.
  torch-index-url:
    description: The address of PyTorch's index or of a mirror, for a build of torch that PyPI lacks.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  wheel:
    description: The full path of the first wheel.
    value: ${{ steps.patch.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.patch.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.patch.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.patch.outputs.report }}
  errors:
    description: The number of errors.
    value: ${{ steps.patch.outputs.errors }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.patch.outputs.warnings }}

runs:
  using: composite
  steps:
    - id: patch
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["patch"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
