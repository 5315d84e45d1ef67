name: cuwheel combine
description: Join the builds of one release, such as those for the CPU and each CUDA, into one wheel.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
    required: true
  project:
    description: The folder whose pyproject.toml has the settings. Without one, the workspace.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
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
  platform:
    description: "The platform to fetch a requirement or a toolkit for, such as manylinux_2_28_aarch64. Default: this machine."
  python-version:
    description: "The Python to fetch a requirement and resolve dependencies for, such as 3.12. Default: this Python."
  py3-none:
    description: "Tag the combined wheel py3-none, if no binary in it uses Python. Give true or false."
  first-wins:
    description: "Patterns for files that may differ between the wheels; the first wheel's copy is used. Give one on each line."
  # End of what scripts/generate.py writes.

outputs:
  wheel:
    description: The full path of the first wheel.
    value: ${{ steps.combine.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.combine.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.combine.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.combine.outputs.report }}

runs:
  using: composite
  steps:
    - id: combine
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["combine"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
