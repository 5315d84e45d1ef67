name: cuwheel index job
description: List a release's wheels in a package index on the branch that GitHub Pages serves. It needs no checkout.
branding: {icon: package, color: green}

inputs:
  tag:
    description: The tag of the release.
    required: true
  branch:
    description: The branch that holds the site. It is made if it does not exist.
    default: gh-pages
  folder:
    description: The index's folder on that branch. All other files are kept.
    default: whl
  token:
    description: A token that may write the repository's contents and its pages.
    default: ${{ github.token }}
  name:
    description: What the artifacts' names start with. All the jobs of one matrix take the same.
    default: cuwheel
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  url:
    description: The address of the index. Empty while Pages does not serve that branch.
    value: ${{ steps.index.outputs.url }}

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
    - id: index
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["jobs/index"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "..", "scripts", "action.py"), run_name="__main__")
