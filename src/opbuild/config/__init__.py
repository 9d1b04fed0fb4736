"""The schemas and readers for opbuild.toml and opbuild.lock."""
