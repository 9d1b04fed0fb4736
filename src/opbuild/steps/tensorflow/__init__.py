"""Steps that provide TensorFlow: create the venv, build the wheel, and install the wheel."""
