name: cuwheel build job
description: Build, repair and check the wheels of one job of the build matrix, and upload them with the report.
branding: {icon: package, color: green}

inputs:
  job:
    description: toJSON(matrix), where the matrix is the output build of actions/jobs/plan.
    required: true
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  cache:
    description: true uses GitHub's cache on GitHub's own runners, always uses it on self-hosted ones too, and false never.
    default: "true"
  sweep:
    description: true in a sweep. A broken wheel is then uploaded too, for the next job to find the cause.
  timeout-minutes:
    description: The job's own timeout-minutes. The build stops before that, so that running the job again can carry on.
    default: "360"

outputs:
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.build.outputs.ok }}
  wheels:
    description: The full paths of the wheels, one on each line.
    value: ${{ steps.build.outputs.wheels }}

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
        sys.argv[1:] = ["prepare", "jobs/build"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - id: restore-environment
      if: ${{ steps.prepare.outputs.environment-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.environment-key }}
        restore-keys: ${{ steps.prepare.outputs.environment-key }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - id: restore-toolkit
      if: ${{ steps.prepare.outputs.toolkit-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.toolkit-key }}
        restore-keys: ${{ steps.prepare.outputs.toolkit-key }}
        path: ${{ steps.prepare.outputs.toolkit-path }}
    - id: restore-facts
      if: ${{ steps.prepare.outputs.facts-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.facts-key }}
        restore-keys: ${{ steps.prepare.outputs.facts-key }}
        path: ${{ steps.prepare.outputs.facts-path }}
    - id: restore-compiled
      if: ${{ steps.prepare.outputs.compiled-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.compiled-key }}
        restore-keys: ${{ steps.prepare.outputs.compiled-key }}
        path: ${{ steps.prepare.outputs.compiled-path }}
    # A release or a pull request saves nothing in GitHub's cache. It carries on from its own earlier attempt's artifact.
    - if: ${{ github.run_attempt != '1' && steps.prepare.outputs.resume-folder != '' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-compiled-${{ fromJSON(inputs.job).id }}
        merge-multiple: true
        path: ${{ steps.prepare.outputs.resume-folder }}
    - id: build
      shell: ${{ fromJSON(inputs.job).interpreter }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
        CUWHEEL_ACTION_STEPS: ${{ toJSON(steps) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/build"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() && steps.build.outputs.upload == 'true' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        # A wheel that is to be combined with others is only a part, and must not be published.
        name: ${{ inputs.name }}-${{ fromJSON(inputs.job).combining && format('parts-{0}', fromJSON(inputs.job).combining.id) || 'wheels' }}-${{ fromJSON(inputs.job).id }}
        path: cuwheel-wheels/*.whl
        if-no-files-found: error
        compression-level: 0
        retention-days: ${{ steps.build.outputs.retention-days }}
        overwrite: true
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-job-${{ fromJSON(inputs.job).id }}
        path: cuwheel-reports/${{ fromJSON(inputs.job).id }}.json
        overwrite: true
    - if: ${{ !cancelled() && steps.build.outputs.timed-out == 'true' && steps.prepare.outputs.resume-folder != '' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-compiled-${{ fromJSON(inputs.job).id }}
        path: ${{ steps.prepare.outputs.resume-folder }}
        if-no-files-found: ignore
        compression-level: 0
        retention-days: 7
        overwrite: true
    # What was compiled is saved even after a failure. A cancelled build has named no key.
    - if: ${{ always() && (steps.build.outputs.save-compiled != '' || (cancelled() && steps.prepare.outputs.may-save == 'true')) }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-compiled || format('{0}{1}-{2}', steps.prepare.outputs.compiled-key, github.run_id, github.run_attempt) }}
        path: ${{ steps.prepare.outputs.compiled-path }}
    # Other jobs of this run may have the same to save, so each looks first.
    - id: look-up-environment
      if: ${{ steps.build.outputs.save-environment != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
        lookup-only: true
    - if: ${{ steps.build.outputs.save-environment != '' && steps.look-up-environment.outputs.cache-hit != 'true' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - id: look-up-toolkit
      if: ${{ steps.build.outputs.save-toolkit != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-toolkit }}
        path: ${{ steps.prepare.outputs.toolkit-path }}
        lookup-only: true
    - if: ${{ steps.build.outputs.save-toolkit != '' && steps.look-up-toolkit.outputs.cache-hit != 'true' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-toolkit }}
        path: ${{ steps.prepare.outputs.toolkit-path }}
    - if: ${{ steps.build.outputs.save-facts != '' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.build.outputs.save-facts }}
        path: ${{ steps.prepare.outputs.facts-path }}
