# Copy this to .github/workflows/, and set the repository variable OPBUILD_IMAGE to an image made
# from the Dockerfile beside it. Run `opbuild lock` in that image, and commit opbuild.lock.
name: ops
on: [push, pull_request]
permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-latest
    container:
      image: ${{ vars.OPBUILD_IMAGE }}
      options: --user 1001  # It owns the workspace on GitHub's runners.
    steps:
      - uses: actions/checkout@v4
      - id: cache
        name: Name the cache
        run: |
          opbuild status --json > "$RUNNER_TEMP/status.json"
          python -c 'import json, sys; print("key=" + json.load(sys.stdin)["cache_key"])' \
            < "$RUNNER_TEMP/status.json" >> "$GITHUB_OUTPUT"
      - uses: actions/cache@v4
        with:
          path: /var/opbuild/cache
          key: opbuild-${{ steps.cache.outputs.key }}
          restore-keys: opbuild-
      - run: opbuild all --locked
      - uses: actions/upload-artifact@v4
        with:
          name: ops
          path: build/
