"""Steps that provide TensorFlow: create the venv, build TensorFlow's wheel, and install it."""
