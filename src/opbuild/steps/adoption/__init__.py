"""The step in which `init` finds a project's libraries, and builds them to test the config."""
