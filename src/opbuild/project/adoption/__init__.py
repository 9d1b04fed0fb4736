"""Deriving a config's tables from an existing project's files, without running any tool."""
