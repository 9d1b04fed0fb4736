"""The step by which `init` proves a config."""
