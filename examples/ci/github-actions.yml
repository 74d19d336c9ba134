# Fails the build when the environment is broken, the tests load a library from the wrong place, or the guard never ran.
name: test
on: [push, pull_request]

jobs:
  test:
    runs-on: ubuntu-latest
    env:
      TORCHGUARD_LOG_DIR: ${{ github.workspace }}/torchguard-logs
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # The wheel is one that scripts/release wrote.
      - run: pip install -r requirements.txt vendor/libtorchguard-*x86_64.whl
      - run: torchguard policy check
      - run: torchguard scan --strict
      - run: torchguard run -- python -m pytest
      - if: always()
        run: torchguard check --format junit "$TORCHGUARD_LOG_DIR" > torchguard.xml
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: torchguard
          path: |
            torchguard.xml
            torchguard-logs
