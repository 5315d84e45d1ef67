name: Sweep

on:
  workflow_call:
    inputs:
      wheels:
        description: Published wheels, as requirements, one on each line. Without any, the project is built.
        type: string
      file:
        description: The matrix file. Without one, .github/cuwheel.yml if there is one.
        type: string
      torch:
        description: A list of torch versions to take instead of the file's.
        type: string
      issue:
        description: Keep a tracking issue.
        type: boolean
        default: true
      name:
        description: Tells this sweep's artifacts, history and issue from those of another.
        type: string
        default: cuwheel-sweep
      runs-on:
        description: The label of the runner that plans and reports.
        type: string
        default: ubuntu-24.04
      cache:
        description: Keep cuwheel's packages, the toolkit and what it has read of dependencies in GitHub's cache.
        type: boolean
        default: true
      same-enterprise:
        description: The caller and this workflow have different owners in one enterprise, so it may use the caller's runners.
        type: boolean
        default: false
    secrets:
      runners-token:
        description: A token that may list the self-hosted runners, so that no job waits for one that is offline.
        required: false
    outputs:
      ok:
        description: true if every cell passed, else false.
        value: ${{ jobs.status.outputs.ok }}
      culprits:
        description: The releases that broke a wheel, as name==version, one on each line.
        value: ${{ jobs.status.outputs.culprits }}
      issue:
        description: The tracking issue's number. Empty if there is none.
        value: ${{ jobs.status.outputs.issue }}
  workflow_dispatch:
    inputs:
      wheels:
        description: Published wheels, such as "mypackage, torch==2.5.1". Without any, the project is built.
        type: string
      name:
        description: The sweep's name. Give other wheels another, so that they get their own history and issue.
        type: string
        default: cuwheel-sweep
  schedule:
    - cron: 17 4 * * *

permissions: {}

env:
  CUWHEEL_ARTIFACTS: ${{ inputs.name || 'cuwheel-sweep' }} # a schedule has no inputs
  CUWHEEL_USE_CACHE: ${{ toJSON(inputs.cache) != 'false' }}

jobs:
  plan:
    name: plan
    runs-on: ${{ inputs.runs-on || 'ubuntu-24.04' }}
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # to find the last sweep's state
    outputs:
      build: ${{ steps.plan.outputs.build }}
      smoke: ${{ steps.plan.outputs.smoke }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        uses: $/actions/jobs/plan
        with:
          file: ${{ inputs.file }}
          section: sweep
          published: ${{ inputs.wheels && 'true' || 'false' }}
          only-torch: ${{ inputs.torch }}
          runners-token: ${{ secrets.runners-token }}
          token: ${{ github.token }}
          keep-names: true
          workflow-repository: ${{ !inputs.same-enterprise && job.workflow_repository || '' }}
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}

  build:
    name: ${{ matrix.name }}
    needs: plan
    if: ${{ needs.plan.outputs.build != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.build) }}
    runs-on: ${{ matrix.runs_on }}
    container: # an empty image means none
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it
      options: ${{ matrix.container_options }}
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          submodules: recursive
          fetch-depth: 0 # for a version that comes from a tag
      - uses: $/actions/jobs/build
        with:
          job: ${{ toJSON(matrix) }}
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}
          sweep: true

  sweep:
    name: ${{ matrix.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.result == 'success' && needs.plan.outputs.smoke != '' }}
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.smoke) }}
    runs-on: ${{ matrix.runs_on }}
    container: # an empty image means none
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it
      options: ${{ matrix.container_options }}
    timeout-minutes: 180
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: $/actions/jobs/sweep
        with:
          job: ${{ toJSON(matrix) }}
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}
          wheels: ${{ inputs.wheels }}

  status:
    name: status
    needs: [plan, build, sweep]
    if: ${{ !cancelled() }}
    runs-on: ${{ inputs.runs-on || 'ubuntu-24.04' }}
    timeout-minutes: 60
    concurrency:
      group: ${{ inputs.name || 'cuwheel-sweep' }}-issue # two at once could each open one
    permissions:
      issues: write # to keep the tracking issue
    outputs:
      ok: ${{ steps.report.outputs.ok }}
      culprits: ${{ steps.report.outputs.culprits }}
      issue: ${{ steps.report.outputs.issue }}
    steps:
      - id: report
        uses: $/actions/jobs/status
        with:
          needs: ${{ toJSON(needs) }}
          sweep: true
          token: ${{ toJSON(inputs.issue) != 'false' && github.token || '' }} # on a schedule it is null
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}
