# Proposes the facts of new releases of NVIDIA's libraries and of torch, which come with cuwheel.
name: Facts

on:
  schedule:
    - cron: "23 4 * * 1"
  workflow_dispatch:

permissions: {}

concurrency:
  group: facts

jobs:
  propose:
    name: propose
    if: ${{ !github.event.repository.fork }}
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    permissions:
      contents: write # to push the branch
      pull-requests: write # to propose it
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - name: Read the new releases
        run: python3 scripts/facts.py --more-minutes 20
      - name: Open a pull request, or bring the open one up to date
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git add scripts/cuwheel/catalog/data/wheels
          if git diff --cached --quiet; then exit 0; fi
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          git commit --message "Add the facts of new releases"
          gh auth setup-git
          git push --force origin HEAD:refs/heads/new-facts
          if [ -z "$(gh pr list --head new-facts --json number --jq '.[]')" ]; then
            gh pr create --head new-facts --title "Add the facts of new releases" \
              --body "scripts/facts.py wrote these. GitHub starts no CI for a workflow's pull request: close and reopen it."
          fi
