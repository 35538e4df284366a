# The stress tests need a whole machine for several minutes, so they run on a schedule and not for each change.
name: Stress

on:
  schedule:
    - cron: "17 3 * * 1"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  stress:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    # The tests install Debian's packages, and start a kubelet as root.
    container:
      image: node:24-bookworm
      options: --privileged --init --volume /var/tmp
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: npm run stress
