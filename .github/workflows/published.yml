name: Published builds

on:
  schedule:
    - cron: "17 4 * * 1"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write

jobs:
  propose:
    runs-on: ubuntu-latest
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: mamba-org/setup-micromamba@v2
      - run: pip install -r tools/published/requirements.txt
      - run: cargo build --release --locked
      # A wheel that could not be read is recorded as such, and the rest is still worth proposing.
      - id: generate
        continue-on-error: true
        run: >-
          python tools/published --conda --survey --gpucheck target/release/gpucheck
          --torch-index https://download.pytorch.org/whl
      # The snapshots hold the table's date and its newest releases, so they show what users will be told.
      - id: test
        continue-on-error: true
        run: UPDATE_DOCS=1 INSTA_UPDATE=always cargo test --locked
      - name: Open a pull request
        env:
          GH_TOKEN: ${{ github.token }}
          OUTCOMES: "Generator: ${{ steps.generate.outcome }}. Tests: ${{ steps.test.outcome }}."
        run: |
          if git diff --quiet -- src/packaging/published.txt; then exit 0; fi
          git switch -c published-builds
          git -c user.name='github-actions[bot]' -c user.email='github-actions[bot]@users.noreply.github.com' \
            commit -am 'Update the table of published builds'
          gh auth setup-git
          git push --force origin published-builds
          gh pr create --title 'Update the table of published builds' --body "$OUTCOMES" || gh pr edit --body "$OUTCOMES"
      - if: steps.generate.outcome == 'failure'
        run: exit 1
