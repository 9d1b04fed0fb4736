"""opbuild against its peers, in turn, in one run. The method is in docs/benchmarks.md."""
