# For a tag, this builds, tests and publishes the wheels. Each night, it adds those that the latest release lacks.
# You may edit it: `cuwheel init` then leaves it alone.
# cuwheel init: release 000000000000
name: Release

on:
  push:
    tags: ["v[0-9]*", "[0-9]*"]
  schedule:
    - cron: 43 3 * * *
  workflow_dispatch: # such a run also tries the builds that have failed too often
    inputs:
      tag: {type: string, description: "The release to complete, instead of the latest"}

permissions:
  contents: read

concurrency: # each night's run starts from the last one's state
  group: cuwheel-release-${{ github.ref }}

jobs:
  plan:
    name: plan
    if: ${{ github.event_name != 'schedule' || !github.event.repository.fork }} # remove this if your project is a fork
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
      actions: read # to find out which builds have failed before
    outputs:
      tag: ${{ steps.release.outputs.tag }}
      release: ${{ steps.release.outputs.url }}
      last-run: ${{ steps.release.outputs.last-run }}
      build: ${{ steps.plan.outputs.build }}
      smoke: ${{ steps.plan.outputs.smoke }}
    steps:
      - id: release
        uses: OWNER/cuwheel/actions/jobs/release@COMMIT
        with:
          tag: ${{ inputs.tag }}
      - if: ${{ steps.release.outputs.tag != '' }}
        uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          ref: refs/tags/${{ steps.release.outputs.tag }}
          persist-credentials: false
      # The project is the tag's. The matrix file is that of this run's own commit, which has today's runners.
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with: {path: .cuwheel-matrix, sparse-checkout: .github, persist-credentials: false}
      - id: plan
        if: ${{ steps.release.outputs.tag != '' }}
        uses: OWNER/cuwheel/actions/jobs/plan@COMMIT
        with:
          matrix-checkout: .cuwheel-matrix
          missing-from: ${{ steps.release.outputs.url }}
          failures: ${{ steps.release.outputs.failures }}
          cache: false # a release takes nothing that another run has left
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
        with:
          ref: refs/tags/${{ needs.plan.outputs.tag }}
          persist-credentials: false
          submodules: recursive
          fetch-depth: 0 # a version may come from a tag
      - uses: OWNER/cuwheel/actions/jobs/build@COMMIT
        with:
          job: ${{ toJSON(matrix) }}
          cache: false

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
        with:
          ref: refs/tags/${{ needs.plan.outputs.tag }}
          persist-credentials: false
      - uses: OWNER/cuwheel/actions/jobs/test@COMMIT
        with:
          job: ${{ toJSON(matrix) }}
          cache: false

  status:
    name: release / status
    needs: [plan, build, test]
    if: ${{ !cancelled() && needs.plan.outputs.tag != '' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions: {}
    outputs:
      wheels: ${{ steps.status.outputs.wheels }} # the artifacts' pattern
    steps:
      - id: status
        uses: OWNER/cuwheel/actions/jobs/status@COMMIT
        with:
          needs: ${{ toJSON(needs) }}
          release: ${{ github.ref_type == 'tag' }}
          cache: false

  # A tag's release needs every wheel. A later run adds those that passed. No job below runs the project's code.
  publish:
    name: publish
    needs: [plan, status]
    if: ${{ !cancelled() && needs.plan.outputs.build != '' && (needs.status.result == 'success' || github.ref_type != 'tag') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 180
    permissions:
      contents: write # to make the release and upload to it
      id-token: write # to sign the attestations
      attestations: write # to store them
    outputs:
      has-unlabelled: ${{ steps.publish.outputs.has-unlabelled }}
    steps:
      - id: publish
        uses: OWNER/cuwheel/actions/jobs/publish@COMMIT
        with:
          tag: ${{ needs.plan.outputs.tag }}
          attest: ${{ !github.event.repository.private }} # a private repository needs Enterprise Cloud for that

  index:
    name: index
    needs: [plan, publish]
    if: ${{ !cancelled() && (needs.publish.result == 'success' || needs.plan.outputs.release != '') }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    permissions:
      contents: write # to push the index
      pages: write # to have the site built
    steps:
      - uses: OWNER/cuwheel/actions/jobs/index@COMMIT
        with:
          tag: ${{ needs.plan.outputs.tag }}
          branch: gh-pages
          folder: whl

  pypi:
    name: pypi
    needs: [status, publish]
    if: ${{ !cancelled() && needs.publish.result == 'success' && needs.publish.outputs.has-unlabelled == 'true' && github.ref_type == 'tag' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    environment: pypi
    permissions:
      id-token: write # for trusted publishing, which also makes PyPI's attestations
    steps:
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: ${{ needs.status.outputs.wheels }}
          merge-multiple: true
          path: dist
      - run: rm -f dist/*+*.whl # PyPI takes no wheel with a label
      - uses: pypa/gh-action-pypi-publish@dc37677b2e1c63e2034f94d8a5b11f265b73ba33 # v1.14.2
        with:
          skip-existing: true # so that the job can be run again

  issue:
    name: issue
    needs: [plan, build, test, status, publish, index]
    if: ${{ !cancelled() && github.ref_type != 'tag' && needs.plan.result != 'skipped' }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      actions: read # to fetch the last run's state
      issues: write # to keep an issue open while wheels are missing
    steps:
      - uses: OWNER/cuwheel/actions/jobs/issue@COMMIT
        with:
          needs: ${{ toJSON(needs) }}
