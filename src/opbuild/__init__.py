"""Takes a TensorFlow custom op from source to proven to work. There is no public Python API."""

__version__ = "0.2.0"
