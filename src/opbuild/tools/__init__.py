"""Adapters for the programs that opbuild runs, such as Bazel, compilers, pip and git."""
