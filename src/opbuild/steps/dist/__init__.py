"""Packing the ops of one or more variants into a wheel, and proving it once installed."""
