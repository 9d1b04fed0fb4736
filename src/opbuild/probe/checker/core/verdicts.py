"""The exceptions with which a property's test ends, unless it passes."""

from typing import Any


class Violation(AssertionError):
    """The op has a bug. `kind` selects the wording, and `facts` fill it in.

    The facts `input` and `output` are positions. The wording gets their names as `tensor`. The fact
    `about` is the position of the test's argument that the finding prints, if not the first.
    """

    def __init__(self, kind: str, **facts: Any) -> None:
        super().__init__(kind)
        self.kind = kind
        self.facts = facts

    def __str__(self) -> str:
        facts = ", ".join(f"{name}={value}" for name, value in self.facts.items() if value != "")
        return f"{self.kind}: {facts}"


class NotTested(Exception):
    """The test could not have failed on this input. The message is a clause that says why."""


class Refused(NotTested):
    """The op raised an error, which is the right answer to a bad input."""

    def __init__(self, message: str, is_cxx_exception: bool = False) -> None:
        super().__init__(message)
        self.is_cxx_exception = is_cxx_exception


class ReferenceFailed(NotTested):
    """The reference function gave no result, so the input is taken to be outside its domain."""
