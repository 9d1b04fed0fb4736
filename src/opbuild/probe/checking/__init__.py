"""Checks ops by calling them. `probe.check` imports this package, once TensorFlow is imported.

The process that decides what to call never runs an op: a forked `Worker` does, and may die of it.
"""
