name: cuwheel test job
description: Download a build's wheels, test them as one job of the smoke matrix says, and upload the report.
branding: {icon: package, color: green}

inputs:
  job:
    description: toJSON(matrix), where the matrix is the output smoke of actions/jobs/plan.
    required: true
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  cache:
    description: true uses GitHub's cache on GitHub's own runners, always uses it on self-hosted ones too, and false never.
    default: "true"

outputs:
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.test.outputs.ok }}

runs:
  using: composite
  steps:
    - id: prepare
      continue-on-error: true
      shell: ${{ fromJSON(inputs.job).interpreter }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["prepare", "jobs/test"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - id: restore-environment
      if: ${{ steps.prepare.outputs.environment-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.environment-key }}
        restore-keys: ${{ steps.prepare.outputs.environment-key }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - id: restore-facts
      if: ${{ steps.prepare.outputs.facts-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.facts-key }}
        restore-keys: ${{ steps.prepare.outputs.facts-key }}
        path: ${{ steps.prepare.outputs.facts-path }}
    - if: ${{ fromJSON(inputs.job).combining }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-parts-${{ fromJSON(inputs.job).combining.id }}-build-*
        path: cuwheel-parts
    - if: ${{ !fromJSON(inputs.job).combining }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.name }}-wheels-${{ fromJSON(inputs.job).build }}
        path: cuwheel-wheels
    - id: test
      shell: ${{ fromJSON(inputs.job).interpreter }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
        CUWHEEL_ACTION_STEPS: ${{ toJSON(steps) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/test"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-job-${{ fromJSON(inputs.job).id }}
        path: cuwheel-reports/${{ fromJSON(inputs.job).id }}.json
        overwrite: true
    # Other jobs of this run may have the same to save, so each looks first.
    - id: look-up-environment
      if: ${{ steps.test.outputs.save-environment != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.test.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
        lookup-only: true
    - if: ${{ steps.test.outputs.save-environment != '' && steps.look-up-environment.outputs.cache-hit != 'true' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.test.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - if: ${{ steps.test.outputs.save-facts != '' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.test.outputs.save-facts }}
        path: ${{ steps.prepare.outputs.facts-path }}
