name: cuwheel release job
description: Find the release that a run is to make or to complete, and the builds that have failed for it before.
branding: {icon: package, color: green}

inputs:
  tag:
    description: The release to complete. Without one, the latest. A run for a tag always takes that tag.
  token:
    description: A token that may read releases and artifacts.
    default: ${{ github.token }}
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  tag:
    description: The tag to build. Empty if there is no release to complete.
    value: ${{ steps.release.outputs.tag }}
  url:
    description: The address of the release's page, for the plan's missing-from. Empty if it is yet to be made.
    value: ${{ steps.release.outputs.url }}
  last-run:
    description: The id of the last run that left a state. Empty if there is none.
    value: ${{ steps.release.outputs.last-run }}
  failures:
    description: The file with that state, for the plan's failures. Empty unless the run is a scheduled one.
    value: ${{ steps.release.outputs.failures }}

runs:
  using: composite
  steps:
    - id: release
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/release"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ steps.release.outputs.failures != '' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.name }}-failures
        run-id: ${{ steps.release.outputs.last-run }}
        github-token: ${{ inputs.token }}
        path: ${{ runner.temp }}/cuwheel-state
