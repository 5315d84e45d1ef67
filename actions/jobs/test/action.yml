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

outputs:
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.test.outputs.ok }}

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.name }}-wheels-${{ fromJSON(inputs.job).build }}
        path: cuwheel-wheels
    - id: test
      shell: ${{ fromJSON(inputs.job).interpreter }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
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
