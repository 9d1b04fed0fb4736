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
from ..core.verdicts import NotTested, Violation
from ..runners.concurrent import eager_caller
from ..runners.devices import CALLERS
from ..runners.eager import attempt, run_eagerly
from ..runners.gpu import run_behind_queued_work
from ..runners.graph import run_in_graph, runs_in_graph
from ..runners.program import Program, arrays_of

_REPEATS = 3
_ELEMENTS_TO_SHARE = 1024
_SECONDS_FOR_A_RACE = 0.02
_MOST_RUNS_FOR_A_RACE = 20
_ROUNDS_FOR_A_GPU_RACE = 100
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
    if sum(values.size for values in program.inputs) < _ELEMENTS_TO_SHARE:
        raise NotTested("no input was found that is large enough to share among threads")
    with_one = run_in_graph(program, threads=1)
    for outputs in runs_in_graph(program, _runs_for_a_race(program), threads=CALLERS):
        require_agreement("threads", with_one, outputs, rounding(program))
    require_telling(with_one)


def waits_for_its_inputs(program: Program) -> None:
    """A launch on another stream than TensorFlow's gives the right result only on an idle GPU."""
    expected, tolerance = run_behind_queued_work(program, waits=True), rounding(program)
    for _ in range(_REPEATS):
        mismatch = first_mismatch(expected, run_behind_queued_work(program, waits=False), tolerance)
        if not mismatch:
            return
        if first_mismatch(expected, run_behind_queued_work(program, waits=True), tolerance):
            raise NotTested("its result varies from call to call")
    assert mismatch
    raise mismatch.violation("stream")


def alternating_calls_agree(*programs: Program) -> None:
    """A GPU thread that reads shared memory too early gets what the previous launch left there."""
    handles = programs[0].start()
    callers = [eager_caller(each, handles) for each in programs]
    expected = [arrays_of(caller()) for caller in callers]
    for _ in range(_ROUNDS_FOR_A_GPU_RACE):
        programs[0].announce("eager")
        for program, caller, first in zip(programs, callers, expected):
            require_agreement("gpu-race", first, arrays_of(caller()), rounding(program))


def other_calls_leave_no_trace(
    program: Program, expected: Outputs, different: Program, *similar: Program
) -> None:
    """Run this in a new process. `expected` is from a process that called `program` first.

    A cache whose key lacks an argument confuses `program` with one of the `similar` programs.
    """
    others = [different, *similar]
    at_first = [run_eagerly(other) for other in others]
    require_agreement("history", expected, run_eagerly(program), rounding(program))
    for position, (other, first) in enumerate(zip(others, at_first), 2):
        run_eagerly(different)  # This empties a cache of one entry.
        require_agreement("history", first, run_eagerly(other), rounding(other), about=position)
        require_agreement("history", expected, run_eagerly(program), rounding(program))


def second_handle_leaves_first_alone(
    program: Program, with_second_handle: Program, maker: str, user: str
) -> None:
    expected, got = run_eagerly(program), run_eagerly(with_second_handle)
    if first_mismatch(expected, got, rounding(program)):
        require_steady(program)
    require_agreement(
        "handle-shared", expected, got, rounding(program), maker=maker, user=user, about=1
    )
    require_telling(expected)


def draws_new_numbers(program: Program, with_another_seed: Program) -> None:
    """Test that a random op does not start from its seed again in every call."""
    if not first_mismatch(run_eagerly(program), run_eagerly(with_another_seed), rounding(program)):
        raise NotTested("its result does not depend on the seed")
    try:
        require_steady(program)
    except NotTested:
        return
    raise Violation("never-varies")


def require_steady(program: Program, calls: int = _CALLS_TO_SEE_RARE_CHANCE) -> None:
    """Raise `NotTested` unless the op always gives the same result. A random op can repeat."""
    first, deadline = run_eagerly(program), time.process_time() + _SECONDS_TO_SEE_RARE_CHANCE
    for done in range(calls):
        if first_mismatch(first, run_eagerly(program), rounding(program)):
            raise NotTested("its result varies from call to call")
        if done >= CALLS_TO_SEE_CHANCE and time.process_time() > deadline:
            return


def _runs_for_a_race(program: Program) -> int:
    runs = int(_SECONDS_FOR_A_RACE / max(attempt(program).seconds, 1e-4))
    return min(max(runs, _REPEATS), _MOST_RUNS_FOR_A_RACE)


def rounding(program: Program) -> Tolerance:
    return rounding_of_sum(sum(values.size for values in program.inputs))
