"""Steps that show that the ops work: verify, the clash check and the tests."""
