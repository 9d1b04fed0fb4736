"""Finds valid scenarios for an op, and derives further ones from them. It needs only NumPy."""
