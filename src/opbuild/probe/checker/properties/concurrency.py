"""Tests that calls from several threads at once give what the same calls give one by one."""

import math
import random
import time
from typing import Any, List, Optional, Sequence

from ..core.comparison import Mismatch, Outputs, first_mismatch, no_tolerance, require_elements
from ..core.verdicts import NotTested, Refused
from ..runners.concurrent import (
    Caller,
    caller_with_own_kernel,
    callers_of_one_kernel,
    eager_caller,
    run_at_once,
    seconds_for,
)
from ..runners.devices import CALLERS, reread
from ..runners.program import Program, arrays_of, forget_kernels
from .agreement import rounding

# Each thread must run for longer than the scheduler's time slice, or a busy machine runs the
# threads one after the other.
_SECONDS_FOR_ALL_THREADS = 0.05
_FEWEST_ROUNDS = 2
_MOST_KEPT_BYTES = 2**25
_MOST_BATCHES = 2
_FIRST_CALLS = 4
_LOSSES_TO_BE_SURE = 3
_SERIAL_RUNS = 8
_SERIAL_CALLS = 1000  # Enough to see that an op is random, even if it rarely is.
_SECONDS_FOR_SERIAL_CALLS = 2


def one_kernel_agrees(*programs: Program) -> None:
    handles = programs[0].start()
    _compare("concurrency", programs, callers_of_one_kernel(programs, handles))


def two_kernels_agree(*programs: Program) -> None:
    """A member lock does not guard a static variable against a second kernel."""
    *others, last = programs
    handles = last.start()
    last.announce("graph")
    callers = callers_of_one_kernel(others, handles)
    _compare("concurrency-of-kernels", programs, [*callers, caller_with_own_kernel(last, handles)])


def first_calls_agree(*programs: Program) -> None:
    """Start all threads on a new kernel and a new resource, where the first call builds state."""
    for _ in range(_FIRST_CALLS):
        forget_kernels()
        handles = programs[0].start()
        callers = callers_of_one_kernel(programs, handles)
        results = run_at_once(programs[0], callers, _FEWEST_ROUNDS)
        expected = _one_by_one(programs, callers)
        if not handles:  # A later call may rightly see what another thread did to the resource.
            _require_expected("concurrency", programs, callers, expected, results)


def no_update_is_lost(program: Program) -> None:
    """Equal calls from several threads must leave the state that serial calls leave."""
    rounds = _rounds([program], [eager_caller(program, program.start())])

    def result_after(threads: int) -> Outputs:
        forget_kernels()
        caller = eager_caller(program, program.start())
        program.announce("eager")
        caller()  # Threads that start on no kernel might each construct their own.
        results = run_at_once(program, [caller] * threads, rounds * CALLERS // threads)
        if any(isinstance(result, Refused) for own in results for result in own):
            raise NotTested("it rejects repeated calls")
        return arrays_of(caller())

    serial, tolerance = result_after(1), rounding(program)
    require_elements(serial)
    if first_mismatch(serial, result_after(1), tolerance):
        raise NotTested("its result varies from run to run")
    for _ in range(_LOSSES_TO_BE_SURE):  # A random op may differ once by chance.
        loss = first_mismatch(serial, result_after(CALLERS), tolerance)
        if not loss:
            return
    if any(first_mismatch(serial, result_after(1), tolerance) for _ in range(_SERIAL_RUNS)):
        raise NotTested("its result varies from run to run")
    assert loss
    raise loss.violation("lost-update")


def _compare(kind: str, programs: Sequence[Program], callers: Sequence[Caller]) -> None:
    expected = _one_by_one(programs, callers)
    size = sum(each.nbytes for outputs in expected for each in outputs if each is not None)
    wanted = _rounds(programs, callers)
    rounds = _rounds(programs, callers, size)
    for _ in range(min(_MOST_BATCHES, math.ceil(wanted / rounds))):
        results = run_at_once(programs[0], callers, rounds)
        _require_expected(kind, programs, callers, expected, results)
    require_elements(expected[0])
    if not any(first_mismatch(expected[0], each, rounding(programs[0])) for each in expected):
        raise NotTested("no inputs with different results were found")


def _rounds(
    programs: Sequence[Program], callers: Sequence[Caller], bytes_of_a_round: int = 0
) -> int:
    programs[0].announce("eager")
    seconds = min(seconds_for(callers[0]) for _ in range(3)) * CALLERS
    fitting = _MOST_KEPT_BYTES // max(1, bytes_of_a_round)
    return max(_FEWEST_ROUNDS, min(int(_SECONDS_FOR_ALL_THREADS / seconds), fitting))


def _one_by_one(programs: Sequence[Program], callers: Sequence[Caller]) -> List[Outputs]:
    """Return each caller's outputs. Also test that no later call overwrites them."""
    held, results = [], []
    for program, caller in zip(programs, callers):
        program.announce("eager")
        held.append(caller())
        results.append(arrays_of(held[-1]))
    now = arrays_of([reread(tensor) for tensor in held[0]])
    overwritten = first_mismatch(results[0], now, no_tolerance)
    if overwritten and not programs[0].has_handles:  # An output may be the resource's own buffer.
        raise overwritten.violation("output-reused")
    return results


def _require_expected(
    kind: str,
    programs: Sequence[Program],
    callers: Sequence[Caller],
    expected: Sequence[Outputs],
    results: Sequence[Sequence[Any]],
) -> None:
    """Raise a violation for a wrong result, unless serial calls in a random order give one too."""

    def mismatch(number: int, result: Any) -> Optional[Mismatch]:
        if isinstance(result, Refused):
            is_excused = "OOM" in str(result) or programs[number].has_handles
            return None if is_excused else Mismatch(0, "", "a result", f'the error "{result}"')
        got = arrays_of(result, copies=False)
        return first_mismatch(expected[number], got, rounding(programs[number]))

    mismatches = (mismatch(number, each) for number, own in enumerate(results) for each in own)
    found = next(filter(None, mismatches), None)
    if not found:
        return
    fewest = 2 * sum(map(len, results))
    generator, deadline = random.Random(0), time.process_time() + _SECONDS_FOR_SERIAL_CALLS
    for done in range(max(fewest, _SERIAL_CALLS)):
        if done >= fewest and time.process_time() > deadline:
            break
        number = generator.randrange(len(callers))
        programs[number].announce("eager")
        if mismatch(number, callers[number]()):
            raise NotTested("its result depends on earlier calls, or on chance")
    raise found.violation(kind)
