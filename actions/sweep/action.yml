name: cuwheel sweep
description: Try wheels with today's newest dependencies, name the release that broke one, and keep a tracking issue.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
    required: true
  project:
    description: The folder whose pyproject.toml has the settings, and whose tests run on a GPU.
  state:
    description: The file that holds what the last sweep found, and gets what this one finds.
  cell:
    description: This sweep's name within the state, if several jobs share one.
  smoke:
    description: If true, also install, import and test each wheel. If false, run no wheel's code. Without it, with-cuda, require-gpu and test-command imply true.
  with-python:
    description: The Python version to test with, such as 3.12. Without one, the Python that runs cuwheel.
  with-cuda:
    description: The CUDA release whose libraries to test with, such as 12 or 12.6. Without one, the newest that the wheel allows.
  token:
    description: A token that may write issues. With one, a tracking issue is kept.
  name:
    description: Tells the tracking issue from those of other sweeps in the repository.
    default: cuwheel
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
  cpu-only:
    description: "Build or test a wheel that does not use CUDA. Give true or false."
  arch:
    description: "The GPUs to support, as sm_80, 80, 8.0, 8.0+PTX, sm_90a or all-major."
  driver:
    description: "The oldest driver to support, as 535, 535.104.05 or a CUDA version such as 12.2."
  fail-on:
    description: "What makes the exit code 1: error, warning or never. Default: error."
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
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.sweep.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.sweep.outputs.report }}
  errors:
    description: The number of errors.
    value: ${{ steps.sweep.outputs.errors }}
  culprits:
    description: The releases that broke a wheel, as name==version, one on each line.
    value: ${{ steps.sweep.outputs.culprits }}
  issue:
    description: The tracking issue's number. Empty if there is none.
    value: ${{ steps.track.outputs.issue }}

runs:
  using: composite
  steps:
    - id: sweep
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["sweep"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
    # A step of its own, so that no process which runs a wheel's code has the token.
    - id: track
      if: ${{ !cancelled() && inputs.token != '' && steps.sweep.outputs.report != '' }}
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
        CUWHEEL_ACTION_REPORT: ${{ steps.sweep.outputs.report }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["track"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
