"""Adapters for Bazel: running it, and reading what it reads and writes."""
