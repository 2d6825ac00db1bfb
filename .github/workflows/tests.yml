name: Tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

env:
  RNN_OFFLINE: "1"
  ORT_DISABLE_TELEMETRY: "1"

jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, windows-latest, macos-latest]
        python: ["3.11", "3.14"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --editable ".[test,offline]"
      - run: python -m pytest --numprocesses 2 --dist loadfile -m "not slow"

  slow:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: npm install --prefix tests/node --no-audit --no-fund
      - run: make test-slow lint test-oldest
