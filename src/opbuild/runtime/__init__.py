"""The code that runs in the user's Python when it imports a library's module.

opbuild never imports this package. `project/pymodule.py` copies its code into each generated
module, so that the module needs only TensorFlow. Therefore this code must:

- run on Python 3.6;
- import a sibling only as `from .sibling import name`. The sibling's code replaces that line, so
  the two share one namespace.
"""
