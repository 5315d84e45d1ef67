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
  sweep:
    description: true in a sweep. A broken wheel is then uploaded too, for the next job to find the cause.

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
    - id: build
      shell: ${{ fromJSON(inputs.job).interpreter }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/build"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ !cancelled() && steps.build.outputs.upload == 'true' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-wheels-${{ fromJSON(inputs.job).id }}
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
