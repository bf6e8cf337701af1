# Validates a pull request as a fix when a maintainer gives it the label `validate-fix`.
# It runs the pull request's code on your GPU runner: read docs/github.md first.
name: Validate fix

on:
  pull_request:
    types: [labeled]

permissions:
  contents: read
  pull-requests: write

# Any label starts a run, and a run cancels the one that waits in its group: hence the label's name.
concurrency: validate-fix-${{ github.event.pull_request.number }}-${{ github.event.label.name }}

jobs:
  validate:
    if: github.event.label.name == 'validate-fix'
    runs-on: [self-hosted, linux]
    timeout-minutes: 150
    steps:
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.head.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Take the case from the base, so that the pull request cannot change it
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
        run: git checkout --detach "$BASE"
      - uses: actions/checkout@v4
        with:
          # Fill in both. A pull request from a fork gets no repository variables.
          repository: OWNER/bisect-kernel
          ref: COMMIT
          path: .bisect-kernel
          persist-credentials: false
      - uses: ./.bisect-kernel/.github/actions/validate
        with:
          case: fp8-scale-wave
