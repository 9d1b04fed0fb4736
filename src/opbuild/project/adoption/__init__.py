"""From an existing project's files to the tables of a config. Nothing here runs a tool."""
