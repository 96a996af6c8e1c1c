name: CI
on: [push, pull_request]
permissions:
  contents: read
jobs:
  systems:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install ".[report]"
      - run: python .ci/system-check
  check:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0  # the whole history, which shows that each freeze came before its runs
      - uses: actions/setup-python@v5
        with:
          # The last is the default. The newest goes on PATH too, where .ci/digest-check finds it.
          python-version: |
            3.x
            3.11
          check-latest: true
      - run: .ci/run
      - name: Put the verdict table in the job summary
        if: ${{ !cancelled() && hashFiles('report/verdicts.md') != '' }}
        run: cat report/verdicts.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('report/report.html') != '' }}
        with:
          name: report
          path: report/
