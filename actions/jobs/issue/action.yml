name: cuwheel issue job
description: Record the builds that did not reach a release, and keep an issue open while there is one. It needs no checkout.
branding: {icon: package, color: green}

inputs:
  needs:
    description: toJSON(needs), with the job plan and its outputs tag, release and last-run.
    required: true
  token:
    description: A token that may read artifacts and write issues.
    default: ${{ github.token }}
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  issue:
    description: The issue's number. Empty if there is none.
    value: ${{ steps.issue.outputs.issue }}

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-job-*
        merge-multiple: true
        path: ${{ runner.temp }}/cuwheel-reports
    - if: ${{ fromJSON(inputs.needs).plan.outputs.last-run }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.name }}-failures
        run-id: ${{ fromJSON(inputs.needs).plan.outputs.last-run }}
        github-token: ${{ inputs.token }}
        path: ${{ runner.temp }}/cuwheel-state
    - id: issue
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/issue"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() && steps.issue.outputs.state != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-failures
        path: ${{ steps.issue.outputs.state }}
        overwrite: true
