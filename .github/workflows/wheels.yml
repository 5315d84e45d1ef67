name: Wheels

on:
  workflow_call:
    inputs:
      file:
        description: The matrix file. Without one, .github/cuwheel.yml if there is one.
        type: string
      os:
        description: A list of systems to take instead of the file's.
        type: string
      cuda:
        description: A list of CUDA versions to take instead of the file's.
        type: string
      torch:
        description: A list of torch versions to take instead of the file's.
        type: string
      python:
        description: A list of Pythons to take instead of the file's.
        type: string
      allow-forks:
        description: Let a fork's pull request use self-hosted runners.
        type: boolean
        default: false
      release:
        description: Fail if two builds make wheels of one name, as an index would take only one.
        type: boolean
        default: false
      name:
        description: What the artifacts' names start with. Each call in one run needs its own.
        type: string
        default: cuwheel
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
      wheels:
        description: The pattern of the artifacts that hold the wheels, for actions/download-artifact.
        value: ${{ jobs.status.outputs.wheels }}
  workflow_dispatch:
    inputs:
      os:
        description: Systems, instead of the matrix file's
        type: string
      cuda:
        description: CUDA versions, instead of the matrix file's
        type: string
      torch:
        description: torch versions, instead of the matrix file's
        type: string
      python:
        description: Pythons, instead of the matrix file's
        type: string

permissions: {}

env:
  CUWHEEL_ARTIFACTS: ${{ inputs.name || 'cuwheel' }}
  CUWHEEL_USE_CACHE: ${{ toJSON(inputs.cache) != 'false' && !inputs.release }} # it is null on a dispatch

jobs:
  plan:
    name: plan
    runs-on: ${{ inputs.runs-on || 'ubuntu-24.04' }}
    timeout-minutes: 30
    permissions:
      contents: read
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
          only-os: ${{ inputs.os }}
          only-cuda: ${{ inputs.cuda }}
          only-torch: ${{ inputs.torch }}
          only-python: ${{ inputs.python }}
          allow-forks: ${{ inputs.allow-forks }}
          runners-token: ${{ secrets.runners-token }}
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

  smoke:
    name: ${{ matrix.name }}
    needs: [plan, build]
    if: ${{ !cancelled() && needs.plan.outputs.smoke != '' }} # one failed build does not stop the others' tests
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.smoke) }}
    runs-on: ${{ matrix.runs_on }}
    container: # an empty image means none
      image: ${{ matrix.container }} # zizmor: ignore[unpinned-images] the matrix file names it
      options: ${{ matrix.container_options }}
    timeout-minutes: 120
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: $/actions/jobs/test
        with:
          job: ${{ toJSON(matrix) }}
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}

  status:
    name: status
    needs: [plan, build, smoke]
    if: ${{ always() }} # GitHub counts a required job that was skipped as passed
    runs-on: ${{ inputs.runs-on || 'ubuntu-24.04' }}
    timeout-minutes: 30
    outputs:
      ok: ${{ steps.report.outputs.ok }}
      wheels: ${{ steps.report.outputs.wheels }}
    steps:
      - id: report
        uses: $/actions/jobs/status
        with:
          needs: ${{ toJSON(needs) }}
          release: ${{ inputs.release }}
          name: ${{ env.CUWHEEL_ARTIFACTS }}
          cache: ${{ env.CUWHEEL_USE_CACHE }}
