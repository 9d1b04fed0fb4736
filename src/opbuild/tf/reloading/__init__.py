"""The code that a generated module runs when it is reloaded.

opbuild never imports these files. `tf/pymodule.py` joins their text into one function of each
module, so they share one namespace, run on Python 3.6, and import each other only in the form
`from .file import name`.
"""
