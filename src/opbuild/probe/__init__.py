"""Scripts that run in the target Python (3.6 and up, without opbuild) and write facts as JSON."""
