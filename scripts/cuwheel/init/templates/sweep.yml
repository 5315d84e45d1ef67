# This tries the wheels with the newest CUDA and dependencies, and keeps an issue open while one is broken.
# You may edit it: `cuwheel init` then leaves it alone.
# cuwheel init: sweep 000000000000
name: Sweep

on:
  schedule:
    - cron: 17 4 * * 1 # on Mondays
  workflow_dispatch:

permissions:
  contents: read

concurrency: # each sweep starts from the last one's state
  group: cuwheel-sweep

env:
  PUBLISHED_WHEELS: "" # such as mypackage[cu13]; without any, the project is built

jobs:
  plan:
    name: plan
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # to find the last sweep's state
    outputs:
      build: ${{ steps.plan.outputs.build }}
      smoke: ${{ steps.plan.outputs.smoke }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - id: plan
        uses: OWNER/cuwheel/actions/jobs/plan@COMMIT
        with:
          name: cuwheel-sweep
          section: sweep
          published: ${{ env.PUBLISHED_WHEELS != '' }}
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
          name: cuwheel-sweep
          job: ${{ toJSON(matrix) }}
          sweep: true

  sweep:
    name: ${{ matrix.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.smoke != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.smoke) }}
    runs-on: ${{ matrix.runs_on }}
    container:
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it, if there is one
      options: ${{ matrix.container_options }}
    timeout-minutes: 180
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {persist-credentials: false}
      - uses: OWNER/cuwheel/actions/jobs/sweep@COMMIT
        with:
          name: cuwheel-sweep
          job: ${{ toJSON(matrix) }}
          wheels: ${{ env.PUBLISHED_WHEELS }}

  status:
    name: sweep / status
    needs: [plan, build, sweep]
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      issues: write # to keep the tracking issue
    steps:
      - id: status
        uses: OWNER/cuwheel/actions/jobs/status@COMMIT
        with:
          name: cuwheel-sweep
          needs: ${{ toJSON(needs) }}
          sweep: true
          token: ${{ github.token }} # without it, no issue is kept
