"""A config resolved into a project: its paths, target Python, libraries and pinned versions."""
