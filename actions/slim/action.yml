name: cuwheel slim
description: Compress a wheel's device code better, and drop what the promised GPUs never use.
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
  slim-level:
    description: "How hard to compress device code, from 1 to 19. Default: 19."
  strip-debug:
    description: "When slimming, also strip the debug sections of ELF files. Give true or false."
  debug-dir:
    description: "When slimming, strip debug sections, and keep each binary as it was in this folder."
  drop-signature:
    description: "Edit a signed Windows binary, which loses its signature. Give true or false."
  arch:
    description: "The GPUs to support, as sm_80, 80, 8.0, 8.0+PTX, sm_90a or all-major."
  driver:
    description: "The oldest driver to support, as 535, 535.104.05 or a CUDA version such as 12.2."
  # End of what scripts/generate.py writes.

outputs:
  wheel:
    description: The full path of the first wheel.
    value: ${{ steps.slim.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.slim.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.slim.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.slim.outputs.report }}

runs:
  using: composite
  steps:
    - id: slim
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["slim"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
