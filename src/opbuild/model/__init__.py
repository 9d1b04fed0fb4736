"""Errors, findings, events and facts, as plain data. The most used names can be imported here."""

from opbuild.model.credentials import redact
from opbuild.model.errors import Failure
from opbuild.model.facts import Interpreter, TensorFlow
from opbuild.model.findings import Code, Finding
from opbuild.model.formatting import describe_exit, excerpt, listing, tail
from opbuild.model.profile import Profile

__all__ = [
    "Code",
    "Failure",
    "Finding",
    "Interpreter",
    "Profile",
    "TensorFlow",
    "describe_exit",
    "excerpt",
    "listing",
    "redact",
    "tail",
]
