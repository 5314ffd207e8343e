name: Wheels

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  # One abi3 wheel for each platform serves every CPython from 3.14.
  wheel:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-15, target: aarch64-apple-darwin }
          - { runner: macos-15-intel, target: x86_64-apple-darwin }
          - { runner: windows-2025, target: x86_64-pc-windows-msvc }
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Run the Rust tests
        run: cargo test --locked --target-dir "$RUNNER_TEMP/target"
      - uses: PyO3/maturin-action@v1
        with:
          target: ${{ matrix.target }}
          manylinux: "2014"
          args: --release --locked --out dist
      - name: Run the example with only the required dependencies
        run: |
          pip install dist/*.whl
          python examples/cluster_genes.py
      # The other tests compare bits with SciPy's, which differ between its platforms.
      - name: Run the tests that hold on every platform
        run: |
          wheels=(dist/*.whl)
          pip install "${wheels[0]}[test]"
          pytest tests/python/test_doors.py tests/python/test_runtime.py tests/python/test_docs.py
        env:
          MPLBACKEND: Agg
      - uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.target }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - name: Build it, and install from it with the oldest Rust that Cargo.toml allows
        run: |
          rustup default "$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)"
          pipx run maturin sdist --out dist
          pip install dist/*.tar.gz
          python examples/cluster_genes.py
      - uses: actions/upload-artifact@v4
        with:
          name: sdist
          path: dist

  tests:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version-file: .python-version
      - run: .ci/run
