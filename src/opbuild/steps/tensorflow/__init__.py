"""Steps that provide a TensorFlow: the environment, the wheel and its install."""
