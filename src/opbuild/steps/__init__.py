"""One module a step, and the plan that turns a config into a graph of them."""
