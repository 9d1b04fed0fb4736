"""Calls as data, and the logic that compares, confirms and shrinks. It needs only NumPy."""
