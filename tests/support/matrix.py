"""Parameters that carry their markers."""

import pytest

COMPILERS = ["g++", pytest.param("clang++", marks=pytest.mark.clang)]


class Matrix:
    """A module's fixture with two values, each on a worker of its own."""

    def __init__(self, fixture, cases, *, slower):
        """`cases` maps ids to values, and `slower` is one of the values."""

        def params(*marks_of_the_slower):
            for name, value in cases.items():
                marks = [pytest.mark.xdist_group(f"{fixture}-{name}")]
                marks += marks_of_the_slower if value is slower else ()
                yield pytest.param(value, id=name, marks=marks)

        self.params = list(params())
        self.one_by_default = pytest.mark.parametrize(
            fixture, list(params(pytest.mark.full)), indirect=True, scope="module"
        )
