"""Steps that find and identify the build tools: Bazel, the compilers and nvcc."""
