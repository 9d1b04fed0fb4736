"""Pure functions that turn observed facts into findings: errors and warnings for the user."""
