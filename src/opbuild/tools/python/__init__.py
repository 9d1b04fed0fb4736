"""Adapters for Python: the interpreter, its venv, pip and the packaging tools."""
