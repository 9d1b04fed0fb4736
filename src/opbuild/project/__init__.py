"""A config made concrete: its paths, its Python, its libraries and its pins."""
