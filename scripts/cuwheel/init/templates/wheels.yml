# .github/cuwheel.yml says what this builds and tests. You may edit it: `cuwheel init` then leaves it alone.
# cuwheel init: wheels 000000000000
name: Wheels

on:
  push:
    branches: ["main"]
    tags: ["**"]
  pull_request:
  workflow_dispatch:
    inputs:
      os: {type: string, description: "Systems, instead of the matrix file's"}
      cuda: {type: string, description: "CUDA versions, instead of the matrix file's"}
      torch: {type: string, description: "torch versions, instead of the matrix file's"}
      python: {type: string, description: "Pythons, instead of the matrix file's"}

permissions:
  contents: read

concurrency: # a push to a pull request cancels its last run, and no other run is cancelled
  group: cuwheel-wheels-${{ github.event.pull_request.number || github.run_id }}
  cancel-in-progress: true

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      build: ${{ steps.plan.outputs.build }}
      smoke: ${{ steps.plan.outputs.smoke }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - id: plan
        uses: OWNER/cuwheel/actions/jobs/plan@COMMIT
        with:
          only-os: ${{ inputs.os }}
          only-cuda: ${{ inputs.cuda }}
          only-torch: ${{ inputs.torch }}
          only-python: ${{ inputs.python }}
          runners-token: ${{ secrets.RUNNERS_TOKEN }} # optional; with it, no job waits for an offline runner

  build:
    name: ${{ matrix.name }}
    needs: plan
    if: ${{ needs.plan.outputs.build != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.build) }}
    runs-on: ${{ matrix.runs_on }}
    container:
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it, if there is one
      options: ${{ matrix.container_options }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false, submodules: recursive, fetch-depth: 0} # a version may come from a tag
      - uses: OWNER/cuwheel/actions/jobs/build@COMMIT
        with:
          job: ${{ toJSON(matrix) }}

  test:
    name: ${{ matrix.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.outputs.smoke != '' }} # one failed build does not stop the others' tests
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.smoke) }}
    runs-on: ${{ matrix.runs_on }}
    container:
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it, if there is one
      options: ${{ matrix.container_options }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: OWNER/cuwheel/actions/jobs/test@COMMIT
        with:
          job: ${{ toJSON(matrix) }}

  status:
    name: wheels / status # the check to require
    needs: [plan, build, test]
    if: ${{ always() }} # GitHub counts a required job that was skipped as passed
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    outputs:
      wheels: ${{ steps.status.outputs.wheels }} # the artifacts' pattern, for a job that publishes
    steps:
      - id: status
        uses: OWNER/cuwheel/actions/jobs/status@COMMIT
        with:
          needs: ${{ toJSON(needs) }}
          release: ${{ github.ref_type == 'tag' }}
