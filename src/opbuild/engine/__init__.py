"""Steps, fingerprints, scheduling and child processes. Knows nothing of TensorFlow or Bazel."""
