name: cuwheel plan
description: Turn .github/cuwheel.yml into a build matrix and a smoke matrix.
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
  workflow-repository:
    description: In a reusable workflow, job.workflow_repository. The plan then fails if GitHub would not give a job its runner.
  missing-from:
    description: An index, a page or folder of wheels, or a GitHub Release's page. Only the builds whose wheels it lacks are planned.
  package:
    description: The name that missing-from looks for. Without one, that of pyproject.toml.
  package-version:
    description: The version that missing-from looks for. Without one, that of pyproject.toml.
  runners-token:
    description: A token that may list the self-hosted runners. A cell whose runner is offline then gets no job.
  last-artifact:
    description: The name of an artifact. The output last-run is then the newest run on this branch that left one.
  token:
    description: A token that may read artifacts, for last-artifact.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
  # scripts/generate.py writes what follows, from the table of options.
  max-size:
    description: "The size to prune the cache to, such as 20G or none; on a self-hosted runner, each action prunes to it. Default: 50G, for toolkit prune 10G."
  index-url:
    description: "The package index. Default: pip's or uv's."
  extra-index-url:
    description: "More package indexes, which are searched first."
  find-links:
    description: "Folders or pages of wheels. Give one on each line."
  no-index:
    description: "Use only find-links and the cache. Give true or false."
  torch-index-url:
    description: "A URL or a folder with the CUDA builds of torch that PyPI lacks. Default: PyTorch's index."
  # End of what scripts/generate.py writes.

outputs:
  build:
    description: The build matrix as JSON. Empty if it has no job.
    value: ${{ steps.plan.outputs.build }}
  smoke:
    description: The smoke matrix as JSON. Empty if it has no job.
    value: ${{ steps.plan.outputs.smoke }}
  last-run:
    description: The id of the run that last-artifact asks for. Empty if there is none.
    value: ${{ steps.plan.outputs.last-run }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.plan.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.plan.outputs.report }}

runs:
  using: composite
  steps:
    - id: plan
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["plan"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
