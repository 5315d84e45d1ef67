name: cuwheel publish job
description: Download a run's wheels and reports, attest the wheels that passed, and upload them to a GitHub Release.
branding: {icon: package, color: green}

inputs:
  tag:
    description: The tag of the release.
    required: true
  attest:
    description: If true, make an attestation of each wheel's provenance first. That needs the permissions id-token and attestations.
  token:
    description: A token that may write the repository's contents.
    default: ${{ github.token }}
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  url:
    description: The address of the release's page.
    value: ${{ steps.publish.outputs.url }}
  has-unlabelled:
    description: true if a published wheel has no label, so that PyPI would take it, else false.
    value: ${{ steps.publish.outputs.has-unlabelled }}

runs:
  using: composite
  steps:
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-wheels-*
        path: ${{ runner.temp }}/cuwheel-wheels
    - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        pattern: ${{ inputs.name }}-job-*
        merge-multiple: true
        path: ${{ runner.temp }}/cuwheel-reports
    - id: dry-run
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/publish/dry-run"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    # This comes first, so that no wheel is ever published without its attestation.
    - if: ${{ inputs.attest == 'true' }}
      uses: actions/attest@1e69f48acb82d1966a394da916b4c1698aa569d6 # v4.2.2
      with:
        subject-path: ${{ steps.dry-run.outputs.wheels }}
    - id: publish
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/publish"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
