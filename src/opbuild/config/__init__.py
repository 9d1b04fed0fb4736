"""opbuild.toml: its model, and how it is read."""
