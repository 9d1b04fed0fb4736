"""Adapters for the C++ toolchain: compilers, linkers and their output files."""
