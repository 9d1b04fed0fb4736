"""Errors, findings, events and facts, as plain data."""
