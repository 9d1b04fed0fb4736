"""Adapters for the C++ toolchain: compilers, linkers and the files that they make."""
