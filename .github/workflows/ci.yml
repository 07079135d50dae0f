# This workflow has never run. It has only been checked with actionlint.
name: ci

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test-and-build:
    strategy:
      fail-fast: false
      matrix:
        # x86-64 and ARM, on Linux and on macOS.
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15-intel, macos-15]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install Rust
        run: rustup toolchain install 1.95 --profile minimal --component rustfmt,clippy && rustup default 1.95
      - name: Lint and test on Linux
        if: runner.os == 'Linux'
        # Ubuntu closes user namespaces, which the sandbox needs.
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0 && .ci/run
      - name: Test on macOS
        if: runner.os == 'macOS'
        run: cargo test --release --locked --no-fail-fast
      - name: Build the wheel and the tarball
        run: .ci/release
      - uses: actions/upload-artifact@v6
        with:
          name: sconce-${{ matrix.os }}
          path: target/dist
