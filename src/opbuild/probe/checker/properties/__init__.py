"""What must be true of an op. `table.py` lists the properties, and the other modules test them.

A test takes a `Program`. It returns if the property holds, and raises `Violation` if it does not.
It raises `NotTested` if it could not have failed. Scripts get a copy of the definitions that they
use, so the tests import names from other modules, and never whole modules.
"""
