name: cuwheel plan job
description: Turn .github/cuwheel.yml into a build matrix and a smoke matrix, and keep the plan for the status job.
branding: {icon: package, color: green}

inputs:
  file:
    description: The matrix file. Without one, .github/cuwheel.yml if there is one.
  section:
    description: The part of the file that applies, pull-request or sweep. Without one, pull-request on a pull request.
  published:
    description: If true, plan a sweep of published wheels, with nothing to build.
  only-os:
    description: A list of systems to take instead of the file's.
  only-cuda:
    description: A list of CUDA versions to take instead of the file's.
  only-torch:
    description: A list of torch versions to take instead of the file's.
  only-python:
    description: A list of Pythons to take instead of the file's.
  allow-forks:
    description: If true, a fork's pull request may use self-hosted runners.
  keep-names:
    description: If true, give no labels to wheels that differ only in their CUDA version, unless the file asks.
  missing-from:
    description: An index, a page or folder of wheels, or a GitHub Release's page. Only the builds whose wheels it lacks are planned.
  package:
    description: The name that missing-from looks for. Without one, that of pyproject.toml.
  package-version:
    description: The version that missing-from looks for. Without one, that of pyproject.toml.
  failures:
    description: The output failures of actions/jobs/release. A missing build that has failed too often then gets no job.
  matrix-checkout:
    description: The folder of another checkout, whose matrix file applies instead of the workspace's.
  runners-token:
    description: A token that may list the self-hosted runners. A cell whose runner is offline then gets no job.
  token:
    description: A token that may read artifacts. With the section sweep, it fetches the last sweep's state.
    default: ${{ github.token }}
  workflow-repository:
    description: In a reusable workflow, job.workflow_repository. The plan then fails if GitHub would not give a job its runner.
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  cache:
    description: true uses GitHub's cache on GitHub's own runners, always uses it on self-hosted ones too, and false never.
    default: "true"
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  build:
    description: The build matrix as JSON. Empty if it has no job.
    value: ${{ steps.plan.outputs.build }}
  smoke:
    description: The smoke matrix as JSON. Empty if it has no job.
    value: ${{ steps.plan.outputs.smoke }}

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
        sys.argv[1:] = ["prepare", "jobs/plan"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - id: restore-environment
      if: ${{ steps.prepare.outputs.environment-key != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.prepare.outputs.environment-key }}
        restore-keys: ${{ steps.prepare.outputs.environment-key }}
        path: ${{ steps.prepare.outputs.environment-path }}
    - id: plan
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
        CUWHEEL_ACTION_STEPS: ${{ toJSON(steps) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/plan"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
    - if: ${{ steps.plan.outputs.last-run != '' }}
      uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
      with:
        name: ${{ inputs.name }}-state
        run-id: ${{ steps.plan.outputs.last-run }}
        github-token: ${{ inputs.token }}
        path: cuwheel-reports
    # A plan without its state is not kept, since the sweep would then forget its history.
    - if: ${{ success() || steps.plan.outcome == 'failure' }}
      uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
      with:
        name: ${{ inputs.name }}-job-plan
        path: cuwheel-reports
        overwrite: true
    # Other jobs of this run may have the same to save, so each looks first.
    - id: look-up-environment
      if: ${{ steps.plan.outputs.save-environment != '' }}
      continue-on-error: true
      uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.plan.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
        lookup-only: true
    - if: ${{ steps.plan.outputs.save-environment != '' && steps.look-up-environment.outputs.cache-hit != 'true' }}
      continue-on-error: true
      uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
      with:
        key: ${{ steps.plan.outputs.save-environment }}
        path: ${{ steps.prepare.outputs.environment-path }}
