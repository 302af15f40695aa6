name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: bash .ci/run

  # With the registry's own rules, for which .ci/run has stand-ins.
  bazel:
    runs-on: ubuntu-22.04
    timeout-minutes: 90
    strategy:
      matrix:
        bazel: ["8.7.0", "9.0.0"]
    env:
      USE_BAZEL_VERSION: ${{ matrix.bazel }}
      JAXEXT_CUDA_ARCHS: "75,90"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: pip install -r tools/requirements.txt
      - run: bazelisk test --define=strict=1 //...
      - run: bazelisk test //...
        working-directory: examples/linking/bazel

  wheels:
    runs-on: ubuntu-22.04
    strategy:
      matrix:
        # The wheel built on 3.12 uses the stable ABI, and serves every later Python.
        python: ["3.11", "3.12"]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip install build auditwheel patchelf
      # CUDA 12's runtime works with every driver that jax[cuda12] or jax[cuda13] does.
      - run: JAXEXT_CUDA_ARCHS=all tools/cuda12 "$(command -v python)" -m build
      - run: auditwheel repair --wheel-dir wheelhouse dist/*.whl
      - run: pip install wheelhouse/*.whl && python -P -m jaxext check
      - run: pip install sphinx && sphinx-build -W docs/reference build/reference
      - uses: actions/upload-artifact@v4
        with:
          name: jaxext-${{ matrix.python }}
          path: |
            build/reference
            wheelhouse/*.whl
            dist/*.tar.gz

  mac-wheels:
    runs-on: macos-14
    strategy:
      matrix:
        python: ["3.11", "3.12"]
    env:
      MACOSX_DEPLOYMENT_TARGET: "11.0"
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: pip wheel --no-deps --wheel-dir wheelhouse .
      - run: pip install wheelhouse/*.whl && python -P -m jaxext check
      - uses: actions/upload-artifact@v4
        with:
          name: jaxext-mac-${{ matrix.python }}
          path: wheelhouse/*.whl
