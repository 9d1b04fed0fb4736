"""Running Bazel and reading its files. Differences between Bazel versions are handled here."""
