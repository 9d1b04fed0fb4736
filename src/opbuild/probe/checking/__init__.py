"""Checks ops by calling them. `probe.check` imports this package after it imports TensorFlow.

The process that chooses the calls never runs an op. A forked `Worker` runs them, and may crash.
"""
