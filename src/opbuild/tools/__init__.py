"""One adapter a program. Every Bazel version difference lives here."""
