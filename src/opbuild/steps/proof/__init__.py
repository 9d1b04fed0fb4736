"""Steps that examine the built ops: they load, check, test and time each library."""
