name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    container:
      image: rust:1.95-bookworm
      # NVIDIA's libraries are loaded only in a mount namespace with a private /dev.
      options: --privileged
    env:
      XDG_CACHE_HOME: /cache
    steps:
      - uses: actions/checkout@v4
      - run: bash .ci/run
