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
  cache:
    description: true uses GitHub's cache on GitHub's own runners, always uses it on self-hosted ones too, and false never.
    default: "true"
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
    - id: prepare
      continue-on-error: true
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["prepare", "jobs/status"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - id: restore-environment
      if: ${{ steps.prepare.outputs.environment-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.environment-key }}
        restore-keys: ${{ steps.prepare.outputs.environment-key }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-job-*
        merge-multiple: true
        path: ${{ runner.temp }}/cuwheel-reports
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-parts-*
        path: ${{ runner.temp }}/cuwheel-parts
    - id: status
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
        CUWHEEL_ACTION_STEPS: ${{ toJSON(steps) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/status"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() && steps.status.outputs.combined == 'true' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-wheels-combined
        path: ${{ runner.temp }}/cuwheel-combined/*.whl
        if-no-files-found: error
        compression-level: 0
        overwrite: true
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
    # Other jobs of this run may have the same to save, so each looks first.
    - id: look-up-environment
      if: ${{ steps.status.outputs.save-environment != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.status.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
        lookup-only: true
    - if: ${{ steps.status.outputs.save-environment != '' && steps.look-up-environment.outputs.cache-hit != 'true' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.status.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
