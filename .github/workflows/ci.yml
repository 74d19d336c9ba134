# The scripts install Debian 12's packages, so they run in its container. Each job starts that container itself, with
# a copy of the checkout: git and the guard both distrust files that belong to another user.
name: ci

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    name: test (${{ matrix.arch }})
    strategy:
      fail-fast: false
      matrix:
        include:
          - {arch: x86_64, runner: ubuntu-24.04}
          - {arch: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      # The sanitizers of clang 14 and GCC 12 crash at random under this kernel's wider address randomisation.
      - run: sudo sysctl -w vm.mmap_rnd_bits=28
      # The tests need these from the container:
      #   --init          something that reaps the processes which they orphan
      #   SYS_PTRACE      to trace and inspect processes
      #   SYS_ADMIN       mount and user namespaces, which Docker's seccomp and AppArmor profiles also forbid
      #   --volume /tmp   a directory that can be the upper layer of an overlay
      #   --shm-size      room for Chromium
      - name: .ci/run
        run: |
          docker run --rm --init --cap-add SYS_PTRACE --cap-add SYS_ADMIN \
            --security-opt seccomp=unconfined --security-opt apparmor=unconfined \
            --volume /tmp --shm-size 1g --env LANG=C.UTF-8 --volume "$PWD:/checkout:ro" \
            debian:12 bash -ec 'cp -r /checkout /src && /src/.ci/run'

  release:
    name: release files
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: mamba-org/setup-micromamba@v2
        with:
          micromamba-binary-path: ${{ runner.temp }}/bin/micromamba
          init-shell: none
      # This cross-compiles the files for aarch64 too.
      - name: scripts/release
        run: |
          mkdir dist
          docker run --rm --init --env LANG=C.UTF-8 --volume "$PWD:/checkout:ro" --volume "$PWD/dist:/dist" \
            --volume "$RUNNER_TEMP/bin/micromamba:/usr/local/bin/micromamba:ro" \
            debian:12 bash -ec 'cp -r /checkout /src && /src/scripts/release && cp /src/dist/* /dist'
      - uses: actions/upload-artifact@v4
        with:
          name: dist
          path: dist/
          if-no-files-found: error
