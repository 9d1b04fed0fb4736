"""Steps that pack the ops of one or more variants into a wheel, and test it once installed."""
