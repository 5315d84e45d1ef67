name: cuwheel report
description: Merge the reports of a matrix's jobs into one grid and one status.
branding: {icon: package, color: green}

inputs:
  reports:
    description: The folder with plan.json, and ID.json for each job that ran.
    required: true
  needs:
    description: toJSON(needs). A job that failed or was cancelled then fails this step, whatever its report says.
  release:
    description: If true, fail if two builds made wheels of one name, as an index would take only one.
  state:
    description: For a sweep, the file that holds what the last one found, and gets what this one finds.
  token:
    description: A token that may write issues. With one, a tracking issue is kept.
  name:
    description: Tells the tracking issue from those of other sweeps in the repository.
    default: cuwheel
  report-file:
    description: The file for the JSON report. Without one, a new one in the runner's temporary folder.
  cache-dir:
    description: Where toolkits, downloads and facts are kept. Without one, the runner's tool cache.
  python:
    description: The Python to run cuwheel with, 3.10 or later. Its path must hold no space. Without one, python3, or python on Windows.

outputs:
  ok:
    description: true if every step passed or was skipped, else false.
    value: ${{ steps.report.outputs.ok }}
  report:
    description: The full path of the JSON report.
    value: ${{ steps.report.outputs.report }}
  culprits:
    description: The releases that broke a wheel, as name==version, one on each line.
    value: ${{ steps.report.outputs.culprits }}
  issue:
    description: The tracking issue's number. Empty if there is none.
    value: ${{ steps.report.outputs.issue }}

runs:
  using: composite
  steps:
    - id: report
      shell: ${{ inputs.python || (runner.os == 'Windows' && 'python' || 'python3') }} -I {0}
      env:
        CUWHEEL_ACTION_INPUTS: ${{ toJSON(inputs) }}
        CUWHEEL_ACTION_RUNNER: ${{ toJSON(runner) }}
      run: |
        import os, runpy, sys
        sys.argv[1:] = ["report"]
        runpy.run_path(os.path.join(os.environ["GITHUB_ACTION_PATH"], "..", "..", "scripts", "action.py"), run_name="__main__")
