"""Parameters that carry their markers."""

import pytest

COMPILERS = ["g++", pytest.param("clang++", marks=pytest.mark.clang)]


def matrix(fixture, cases, *, slower):
    """Return the parameters of a module's fixture, each on a worker of its own.

    `cases` maps ids to values. The value `slower` is for the full tier.
    """
    params = []
    for name, value in cases.items():
        marks = [pytest.mark.xdist_group(f"{fixture}-{name}")]
        if value is slower:
            marks.append(pytest.mark.full)
        params.append(pytest.param(value, id=name, marks=marks))
    return params
