name: cuwheel publish
description: Upload the wheels that passed their tests to a GitHub Release.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder or a glob.
    required: true
  tag:
    description: The tag of the release. Without one, the tag that the run is for.
  reports:
    description: The JSON reports of ship, of smoke or of a matrix's jobs, or folders of them, one on each line.
  untested:
    description: If true, publish wheels though no report shows that they passed.
  skip-failed:
    description: If true, publish the wheels that passed, even if others did not.
  rolling:
    description: If true, let a wheel replace a published one of its name, as in a nightly release.
  draft:
    description: If true, leave a release that is not yet published a draft.
  dry-run:
    description: If true, say what would be done, and change nothing.
  token:
    description: A token that may write the repository's contents.
    default: ${{ github.token }}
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
  repository:
    description: "The repository on GitHub that has the release. Default: GITHUB_REPOSITORY."
  any-version:
    description: "Publish wheels even if their version does not match the tag. Give true or false."
  # End of what scripts/generate.py writes.

outputs:
  url:
    description: The address of the release's page. Empty if there is no release.
    value: ${{ steps.publish.outputs.url }}
  wheels:
    description: The full paths of the wheels that were not withheld, one on each line.
    value: ${{ steps.publish.outputs.wheels }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.publish.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.publish.outputs.report }}

runs:
  using: composite
  steps:
    - id: publish
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["publish"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
