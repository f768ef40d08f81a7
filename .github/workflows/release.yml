# Builds every wheel and runs it on its platform. A tag also drafts a release that holds them.
name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    uses: ./.github/workflows/test.yml

  wheel:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
        # The wheel for 3.11 is abi3, and serves every later Python that has the GIL.
        python: ["3.11", "3.14t"]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - if: runner.arch == 'X64'
        uses: ilammy/setup-nasm@v1
      - name: Install the build tools
        run: |
          python -m pip install --upgrade pip
          python -m pip install --constraint locks/current.txt --group wheel
      - name: Build
        env:
          PORTABLE: ${{ runner.os == 'Linux' && '--zig --compatibility manylinux2014 --auditwheel check' || '' }}
          # Zig's clang cannot compile libdeflate's AVX-512 checksums.
          CFLAGS: -DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_AVX512VNNI -DLIBDEFLATE_ASSEMBLER_DOES_NOT_SUPPORT_VPCLMULQDQ
        run: |
          read -ra portable <<<"$PORTABLE"
          maturin build --release --locked --strip --interpreter python --out dist "${portable[@]}"
      - name: Run the main job, which fails on a build without SIMD
        run: |
          python -m pip install --constraint locks/current.txt dist/*.whl
          python -W error::RuntimeWarning tests/installs/main_job.py
      - uses: actions/upload-artifact@v4
        with:
          name: dist-${{ matrix.runner }}-${{ matrix.python }}
          path: dist

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v5
      - run: pipx run --spec "$(grep ^maturin== locks/current.txt)" maturin sdist --out dist
      - uses: actions/upload-artifact@v4
        with:
          name: dist-source
          path: dist

  draft:
    if: github.ref_type == 'tag'
    needs: [test, wheel, sdist]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - name: Check that the tag names the version in Cargo.toml
        run: test -f "dist/stoker-${GITHUB_REF_NAME#v}.tar.gz"
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --generate-notes
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
