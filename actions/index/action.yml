name: cuwheel index
description: Add wheels to a static package index, with a page on which users find the right one.
branding: {icon: package, color: green}

# An empty input leaves the choice to CUWHEEL_* variables and [tool.cuwheel] in the project's pyproject.toml.
inputs:
  wheels:
    description: The wheels, one on each line. Each is a file, a folder, a glob, or a requirement such as torch==2.5.1.
  from-release:
    description: The tags of GitHub Releases whose wheels are listed too, where they lie.
  reports:
    description: The JSON reports of ship or smoke, or folders of them, one on each line. They say on which GPUs a wheel was tested.
  token:
    description: A token that may read the repository's releases.
    default: ${{ github.token }}
  replace:
    description: Let a wheel take the place of a listed one that has its name and other bytes. Give true or false.
  yank:
    description: The wheels to yank, one on each line. Each is a requirement such as demo==1.0, or a pattern for file names.
  yank-reason:
    description: What installers tell a user who asks for a wheel that yank names.
  unyank:
    description: The wheels that are no longer to be yanked, in the same form.
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.
  # scripts/generate.py writes what follows, from the table of options.
  output:
    description: "The folder for the wheel, or for the index. Default: wheelhouse."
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
  repository:
    description: "The repository on GitHub that has the release. Default: GITHUB_REPOSITORY."
  base-url:
    description: "Link to the wheels under this URL instead of copying them, or none to copy them."
  variants:
    description: "Also write each wheel as a variant of PEP 825, which an installer can choose by itself. Give true or false."
  # End of what scripts/generate.py writes.

outputs:
  folder:
    description: The full path of the index's folder.
    value: ${{ steps.index.outputs.folder }}
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.index.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.index.outputs.report }}

runs:
  using: composite
  steps:
    - id: index
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["index"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
