"""Random histories of a project: changes, kills, corruptions and files of the user's in the way.

After each move the library must equal a clean build's, a second run must have nothing to do, and no
file of the user's may be lost. In `tests/`, run `python -m support.fuzz --help`.

    subject.py      a project's inputs, each with the few contents that it can have
    sources.py      the subject with a `sources` op
    target.py       the subject with a Bazel `target`
    history.py      the moves, and what is checked after each
    blind_spots.py  faults that the histories must be able to find
"""
