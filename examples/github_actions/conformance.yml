# Save this as .github/workflows/conformance.yml. It fails a pull request that breaks a cell
# which passed on the base branch. Failures that were there already do not block it.
name: Conformance

on: pull_request

permissions:
  contents: read

env:
  # Replace this with opconform's repository, and a tag or commit.
  OPCONFORM: git+https://example.invalid/REPLACE-ME/opconform.git@REPLACE-ME

jobs:
  conformance:
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          path: old
          ref: ${{ github.event.pull_request.base.sha }}
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "$OPCONFORM"

      # Exit 1 means that cells failed, which is for diff to weigh. Exit 2 stops the job.
      - name: Check the base branch
        run: opconform check kron --impl old/my_kernels.py:kron --out results/old.jsonl --html results/old.html || test $? -eq 1
      - name: Check the pull request
        run: opconform check kron --impl new/my_kernels.py:kron --out results/new.jsonl --html results/new.html || test $? -eq 1
      - name: Fail on a regression
        run: opconform diff results/old.jsonl results/new.jsonl --markdown "$GITHUB_STEP_SUMMARY"

      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: conformance
          path: results
