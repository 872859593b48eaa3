name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: test-${{ github.ref }}
  cancel-in-progress: true

jobs:
  make:
    name: make ${{ matrix.target }} (${{ matrix.os }}, ${{ matrix.compiler }})
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: ubuntu-24.04, compiler: g++, target: lint docs }
          - { os: ubuntu-24.04, compiler: g++, target: sanitize }
          - { os: ubuntu-24.04, compiler: g++, target: demo test }
          - { os: ubuntu-24.04, compiler: clang++, target: demo test }
          - { os: ubuntu-24.04-arm, compiler: g++, target: demo test }
          - { os: macos-15, compiler: clang++, target: demo test }
    env:
      CXX: ${{ matrix.compiler }}
      # PyTorch without CUDA.
      PIP_FIND_LINKS: https://download.pytorch.org/whl/cpu/torch/
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - if: runner.os == 'Linux' && matrix.compiler == 'clang++'
        run: sudo apt-get update && sudo apt-get install --yes libomp-dev
      - if: runner.os == 'macOS'
        run: brew install libomp
      - run: make ${{ matrix.target }}

  packaging:
    name: make -C tools ${{ matrix.target }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        target: [installs, oldest, x86]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.13
            3.12
            3.11
      - if: matrix.target == 'x86'
        run: sudo apt-get update && sudo apt-get install --yes qemu-user
      - run: make -C tools ${{ matrix.target }}
