"""The build steps, and the plan that turns a config into a graph of steps."""
