"""The ways to run a scenario in TensorFlow. This code runs in a worker, or in a reproducing script.

A runner is a function from a `Program` to its `Outputs`. Scripts get a copy of the definitions that
they use, so modules here import names from each other, and never whole modules.
"""
