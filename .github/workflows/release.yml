# Builds and tests on the real systems. A tag such as v0.2.0 also makes a release of the files.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  dist:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.2-cudnn-devel-ubuntu24.04
    steps:
      - uses: actions/checkout@v5
      # For the npm package's compilers.
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: /usr/local/bin/micromamba
          init-shell: none
      - name: Cross-build every archive and wheel
        # cuDNN's headers are among the system's, which a cross build must not see.
        run: |
          cp /usr/include/x86_64-linux-gnu/cudnn*.h /usr/local/cuda/include
          make dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist

  systems:
    needs: dist
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2025, windows-11-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.os }}
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.13"
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - name: Test the cross-built wheel
        run: |
          pip install numpy onnx
          pip install --no-index --only-binary :all: --find-links dist linnet-runtime
          python tests/ports/check_wheel.py
      - name: Build with the system's compiler, and run the C tests
        run: |
          if [ "$RUNNER_OS" = Windows ]; then set -- -T ClangCL; fi
          cmake -S . -B build -DLINNET_TESTS=ON -DLINNET_CUDA=OFF "$@"
          cmake --build build --config Release --parallel
          ctest --test-dir build --build-config Release --output-on-failure
      - name: Build wheels from source, and test them in each Python
        uses: pypa/cibuildwheel@v3.2.1
      - uses: actions/upload-artifact@v4
        with:
          name: wheels-${{ matrix.os }}
          path: wheelhouse

  release:
    if: startsWith(github.ref, 'refs/tags/')
    needs: systems
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: dist
          path: dist
      - run: gh release create "$GITHUB_REF_NAME" dist/* --repo "$GITHUB_REPOSITORY" --draft
        env:
          GH_TOKEN: ${{ github.token }}
