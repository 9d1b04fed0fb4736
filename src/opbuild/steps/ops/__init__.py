"""Steps that build op libraries, from sources or as Bazel targets."""
