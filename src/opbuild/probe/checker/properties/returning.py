"""Tests that a call ends with a result or an error. Most of these tests fail only by a crash."""

import re
from typing import Sequence

from ..core.verdicts import NotTested, Refused, Violation
from ..runners.eager import attempt, attempt_oversized, make_tensors, run_eagerly
from ..runners.graph import construction_error, run_in_graph, shape_error
from ..runners.program import Program

_DEFINITION_MISMATCH = re.compile("No attr named|AttrValue had value with type|Signature mismatch")


def accepts_example(program: Program) -> None:
    try:
        run_eagerly(program)
    except Refused as refused:
        raise Violation("example-raises", got=str(refused)) from refused


def can_be_constructed(program: Program, attributes: Sequence[str], are_guessed: bool) -> None:
    """Report a failing kernel constructor, unless other `attributes` might make it work."""
    error = construction_error(program)
    if not error:
        return
    might_be_satisfied = are_guessed or any(name in error for name in attributes)
    if might_be_satisfied and not _DEFINITION_MISMATCH.search(error):
        raise NotTested(error)
    raise Violation("not-constructed", got=error)


def shape_function_returns(program: Program) -> None:
    shape_error(program)


def returns_after_an_error(refused: Program, valid: Program) -> None:
    """OP_REQUIRES returns at once, and may leave a lock held."""
    handles = valid.start()
    refused.announce("eager")
    try:
        refused.call(make_tensors(refused), handles)
    except Refused:
        valid.announce("after-an-error")
        valid.call(make_tensors(valid), handles)


def returns_in_graph(program: Program) -> None:
    """An eager call survives a C++ exception, but a graph does not."""
    attempt(program)
    run_in_graph(program)


def sizes_do_not_overflow(program: Program) -> None:
    outcome = attempt_oversized(program)
    if outcome.is_cxx_exception and outcome.error != "std::bad_alloc":
        raise Violation("overflow", got=outcome.error)
