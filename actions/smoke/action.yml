name: cuwheel smoke
description: Install a wheel, import it, and run its kernels, libraries and tests on the runner's GPU.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
    required: true
  project:
    description: The folder whose pyproject.toml has the settings, and whose tests run on a GPU.
  with-python:
    description: The Python version to test with, such as 3.12. Without one, the Python that runs cuwheel.
  with-cuda:
    description: The CUDA release whose libraries to test with, such as 12 or 12.6. Without one, the newest that the wheel allows.
  environment:
    description: An existing environment to test in, by its folder or its Python. Without one, a new one.
  require-gpu:
    description: If true, fail on a runner with no GPU instead of skipping the tests.
  test-command:
    description: A shell command that tests the installed wheel on a GPU. Without one, pytest runs the project's tests folder.
  test-requires:
    description: Packages that the test command needs, one on each line.
  fail-on:
    description: The findings that fail the step, one of error, warning or never. Without one, error.
  no-lowest:
    description: If true, skip what is tried with the lowest versions, which downloads old releases.
  no-old-cuda:
    description: If true, skip the import with an old CUDA on the search path.
  extra:
    description: The extras to take the wheel as installed with.
  find-links:
    description: Folders of wheels to take dependencies from, one on each line.
  constraint:
    description: Constraints files for the wheel's dependencies, one on each line.
  junit:
    description: A file to write the report to as JUnit XML.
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
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.smoke.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.smoke.outputs.report }}
  errors:
    description: The number of errors.
    value: ${{ steps.smoke.outputs.errors }}
  warnings:
    description: The number of warnings.
    value: ${{ steps.smoke.outputs.warnings }}
  gpu:
    description: The architecture of the first GPU, such as sm_90. Empty if the runner has none.
    value: ${{ steps.smoke.outputs.gpu }}

runs:
  using: composite
  steps:
    - id: smoke
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["smoke"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
