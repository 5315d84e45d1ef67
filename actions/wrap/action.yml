name: cuwheel wrap
description: Make a wheel open CUDA's libraries at the first call, in any major where that is safe.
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
  majors:
    description: The CUDA majors that the wheel must run with, such as "12, 13".
  default-major:
    description: The major whose packages stay required without an extra. One such as 12, or build, or none.
  wrap-only:
    description: Patterns for the binaries to wrap, one on each line. Without any, all.
  drop-signature:
    description: If true, edit a signed Windows binary, which loses its signature.
  platform:
    description: The platform to fetch a requirement for, such as win_amd64.
  python-version:
    description: The Python to fetch a requirement and resolve dependencies for, such as 3.12.
  find-links:
    description: Folders of wheels to take dependencies from, one on each line.
  cuda:
    description: The CUDA version that the wheels were built with, where their binaries do not say.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  wheel:
    description: The full path of the first wheel.
    value: ${{ steps.wrap.outputs.wheel }}
  wheels:
    description: The full paths of all the wheels, one on each line.
    value: ${{ steps.wrap.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.wrap.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.wrap.outputs.report }}
  majors:
    description: The CUDA majors that the wrapped wheels run with, such as "12, 13".
    value: ${{ steps.wrap.outputs.majors }}

runs:
  using: composite
  steps:
    - id: wrap
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["wrap"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
