"""Takes a TensorFlow custom op from source to proven to load. There is no public Python API."""

__version__ = "0.1.0"
