# Validates a pull request as a fix when a maintainer gives it the label `validate-fix`.
# It runs the pull request's code on your GPU runner: read docs/github.md first.
name: Validate fix

on:
  pull_request:
    types: [labeled]

permissions:
  contents: read
  pull-requests: write

concurrency: validate-fix-${{ github.event.pull_request.number }}

jobs:
  validate:
    if: github.event.label.name == 'validate-fix'
    runs-on: [self-hosted, linux]
    timeout-minutes: 150
    steps:
      # The case comes from the base branch, so that the pull request cannot change its own test.
      - uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          fetch-depth: 0
          persist-credentials: false
      - name: Fetch the pull request
        env:
          NUMBER: ${{ github.event.pull_request.number }}
        run: git fetch origin "pull/$NUMBER/head"
      - uses: actions/checkout@v4
        with:
          repository: ${{ vars.BISECT_KERNEL_REPOSITORY }}
          ref: ${{ vars.BISECT_KERNEL_COMMIT }}
          path: .bisect-kernel
          persist-credentials: false
      - uses: ./.bisect-kernel/.github/actions/validate
        with:
          case: fp8-scale-wave
          # A fork's pull request gets a read-only token, and so only the job summary.
          issue: ${{ !github.event.pull_request.head.repo.fork && format('{0}#{1}', github.repository, github.event.pull_request.number) || '' }}
