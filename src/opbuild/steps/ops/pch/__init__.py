"""Precompiled headers: building them, choosing one for a compile, and proving it harmless."""
