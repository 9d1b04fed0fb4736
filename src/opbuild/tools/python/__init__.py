"""Adapters for the target Python: the interpreter, its venv and pip."""
