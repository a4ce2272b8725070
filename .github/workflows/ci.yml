name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

defaults:
  run:
    shell: bash

jobs:
  make:
    name: ${{ matrix.targets }} (${{ matrix.os }}, Python ${{ matrix.python }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-latest, python: "3.11", targets: lint docs pythons }
          - { os: ubuntu-latest, python: "3.11", targets: test }
          - { os: ubuntu-latest, python: "3.11", targets: test-lowest }
          - { os: ubuntu-latest, python: "3.11", targets: test-slow }
          - { os: ubuntu-latest, python: "3.14", targets: test }
          - { os: macos-latest, python: "3.12", targets: test }
          - { os: windows-latest, python: "3.12", targets: test }
    steps:
      - name: Keep line endings as they are committed
        run: git config --global core.autocrlf false
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install Qt's libraries and Xvfb
        if: runner.os == 'Linux'
        run: sudo sh scripts/system_libraries.sh
      - name: Install make
        if: runner.os == 'Windows'
        run: choco install make --no-progress
      - name: Install software OpenGL
        if: runner.os == 'Windows'
        uses: pyvista/setup-headless-display-action@v4
      - run: make ${{ matrix.targets }}
