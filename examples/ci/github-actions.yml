# For a uv project that has committed its torchguard.toml and torchguard.lock; README.md says how to make them.
# Fails the build when the environment is broken, the tests load a library that is new or from the wrong place, or the guard never ran.
name: test
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      TORCHGUARD_LOG_DIR: ${{ github.workspace }}/torchguard-logs
    steps:
      - uses: actions/checkout@v4
      - uses: astral-sh/setup-uv@v5
      # The archive is one that scripts/release wrote.
      - run: sudo tar -xzf vendor/torchguard-*-x86_64.tar.gz -C /usr/local --strip-components=1
      - run: uv sync --locked
      - run: torchguard policy check --python .venv
      - run: torchguard scan --strict --python .venv
      - run: uv run torchguard run -- python -m pytest
      - if: always()
        run: torchguard check --locked --format markdown "$TORCHGUARD_LOG_DIR" >> "$GITHUB_STEP_SUMMARY"
      - if: always()
        run: torchguard check --locked --format junit "$TORCHGUARD_LOG_DIR" > torchguard.xml
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: torchguard
          path: |
            torchguard.xml
            torchguard-logs
