"""Tests that two ways of running the same kernel give the same result."""

import time

from ..core.comparison import (
    Outputs,
    Tolerance,
    first_mismatch,
    require_agreement,
    require_telling,
    rounding_of_sum,
)
from ..core.verdicts import NotTested
from ..runners.devices import CALLERS
from ..runners.eager import run_eagerly
from ..runners.graph import run_in_graph, runs_in_graph
from ..runners.program import Program

_REPEATS = 3
CALLS_TO_SEE_CHANCE = 16
_CALLS_TO_SEE_RARE_CHANCE = 1000
_SECONDS_TO_SEE_RARE_CHANCE = 0.2


def repeats_agree(program: Program) -> None:
    first = run_eagerly(program)
    for _ in range(_REPEATS - 1):
        require_agreement("repeats", first, run_eagerly(program), rounding(program))
    require_telling(first)


def graph_agrees(program: Program) -> None:
    """An eager call with no inputs may be folded into a constant, so repeat the graph too."""
    first, *later = runs_in_graph(program, _REPEATS)
    for outputs in later:
        require_agreement("repeats", first, outputs, rounding(program))
    require_agreement("graph", run_eagerly(program), first, rounding(program))
    require_telling(first)


def threads_agree(program: Program) -> None:
    with_one = run_in_graph(program, threads=1)
    for outputs in runs_in_graph(program, _REPEATS, threads=CALLERS):
        require_agreement("threads", with_one, outputs, rounding(program))
    require_telling(with_one)


def other_call_leaves_no_trace(program: Program, other: Program, expected: Outputs) -> None:
    """Run this in a new process. `expected` is from a process that did not call `other` first."""
    first_of_other = run_eagerly(other)
    require_agreement("history", expected, run_eagerly(program), rounding(program))
    require_agreement("history-of-other", first_of_other, run_eagerly(other), rounding(other))


def second_handle_leaves_first_alone(
    program: Program, with_second_handle: Program, maker: str, user: str
) -> None:
    expected, got = run_eagerly(program), run_eagerly(with_second_handle)
    if first_mismatch(expected, got, rounding(program)):
        require_steady(program)
    require_agreement("handle-shared", expected, got, rounding(program), maker=maker, user=user)
    require_telling(expected)


def require_steady(program: Program, calls: int = _CALLS_TO_SEE_RARE_CHANCE) -> None:
    """Raise `NotTested` unless the op always gives the same result. A random op can repeat."""
    first, deadline = run_eagerly(program), time.process_time() + _SECONDS_TO_SEE_RARE_CHANCE
    for done in range(calls):
        if first_mismatch(first, run_eagerly(program), rounding(program)):
            raise NotTested("its result varies from call to call")
        if done >= CALLS_TO_SEE_CHANCE and time.process_time() > deadline:
            return


def rounding(program: Program) -> Tolerance:
    return rounding_of_sum(sum(values.size for values in program.inputs))
