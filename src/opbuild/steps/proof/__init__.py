"""Steps that show that the ops work: `verify`, `clashes`, `check` and `test`."""
