"""The processes of a check. The one that chooses the calls never runs an op: a forked one does."""
