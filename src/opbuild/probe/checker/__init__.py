"""Checks ops by calling them. `docs/architecture.md` describes the parts."""
