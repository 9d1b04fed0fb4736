"""The parts of `doctor PATH`: one module for each kind of file, and what they share."""
