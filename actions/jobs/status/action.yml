name: cuwheel status job
description: Download the reports of a matrix's jobs, and merge them into one grid and one status. It needs no checkout.
branding: {icon: package, color: green}

inputs:
  needs:
    description: toJSON(needs). A job that failed or was cancelled then fails this one, whatever its report says.
    required: true
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  release:
    description: If true, fail unless the wheels can be published together.
  sweep:
    description: true in a sweep. Its state is then compared with the last one's, and uploaded for the next.
  token:
    description: In a sweep, a token that may write issues. With one, a tracking issue is kept.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  ok:
    description: true if every cell passed, else false.
    value: ${{ steps.status.outputs.ok }}
  wheels:
    description: The pattern of the artifacts that hold the wheels, for actions/download-artifact.
    value: ${{ steps.status.outputs.wheels }}
  culprits:
    description: The releases that broke a wheel, as name==version, one on each line.
    value: ${{ steps.status.outputs.culprits }}
  issue:
    description: The tracking issue's number. Empty if there is none.
    value: ${{ steps.status.outputs.issue }}

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-job-*
        merge-multiple: true
        path: ${{ runner.temp }}/cuwheel-reports
    - id: status
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/status"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() && steps.status.outputs.state != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-state
        path: ${{ steps.status.outputs.state }}
        overwrite: true
    - if: ${{ !cancelled() && steps.status.outputs.report != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-report
        path: ${{ steps.status.outputs.report }}
        overwrite: true
