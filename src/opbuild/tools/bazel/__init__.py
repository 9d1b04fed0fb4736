"""Adapters for Bazel: running it and reading its files, with every difference of version."""
