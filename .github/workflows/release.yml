name: Release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: The tag must be the version
        if: github.ref_type == 'tag'
        run: grep -qx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: .ci/release "$(uname -m)"
      - name: Run it on CentOS 7
        run: |
          docker run --rm --volume "$PWD/target/dist:/dist" centos:7 \
            "/dist/gpucheck-$(uname -m)-linux" doctor --ignore no-gpu
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: target/dist/gpucheck*

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum gpucheck* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes gpucheck* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}

  pypi:
    if: github.ref_type == 'tag' && vars.PUBLISH_TO_PYPI == 'true'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: mkdir dist && mv ./*.whl dist
      - uses: pypa/gh-action-pypi-publish@release/v1

  crates-io:
    if: github.ref_type == 'tag' && vars.PUBLISH_TO_CRATES_IO == 'true'
    needs: build
    runs-on: ubuntu-24.04
    environment: release
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - id: login
        uses: rust-lang/crates-io-auth-action@v1
      - run: cargo publish --locked --package gpucheck
        env:
          CARGO_REGISTRY_TOKEN: ${{ steps.login.outputs.token }}
