"""Tests that a kernel writes all of its outputs, and nothing else, from memory that it may read."""

import re
from typing import Callable, Optional

import numpy as np
import tensorflow as tf

from ..core.comparison import (
    Mismatch,
    Outputs,
    first_mismatch,
    no_tolerance,
    place_of,
    require_elements,
    rounding_of_sum,
)
from ..core.verdicts import NotTested, Refused, Violation
from ..runners.devices import reread
from ..runners.eager import (
    can_have_margins,
    make_inputs,
    make_tensors,
    run_eagerly,
    run_on_filled_memory,
)
from ..runners.gpu import bytes_after_outputs, run_on_filled_gpu
from ..runners.graph import run_in_graph
from ..runners.heap import FILL, NAN_FILL, OTHER_FILL
from ..runners.program import Program, arrays_of, as_array
from .agreement import rounding

# This sequence is long and not periodic, so a random op or a counter cannot match it by chance.
_UNEVEN_TURNS = [bin(turn).count("1") % 2 for turn in range(32)]
_OTHER_FILLS = (OTHER_FILL, NAN_FILL)
_MISSING_OUTPUT = re.compile(r"Missing (\d+)-th output")


def outputs_are_set(program: Program) -> None:
    """An eager call returns an empty vector for an output that was never set. A graph raises."""
    if not any(each is not None and each.shape == (0,) for each in run_eagerly(program)):
        return
    try:
        run_in_graph(program)
    except Refused as refused:
        missing = _MISSING_OUTPUT.search(str(refused))
        if missing:
            raise Violation("output-missing", output=int(missing.group(1))) from refused


def outputs_are_written(program: Program) -> None:
    def run(fill: int) -> Outputs:
        runner = run_on_filled_gpu if program.device == "GPU" else run_on_filled_memory
        return runner(program, fill)

    first = run(FILL)
    require_elements(first)
    if not any(first_mismatch(first, run(fill), rounding_of_sum(0)) for fill in _OTHER_FILLS):
        return
    _require_no_filled_element(run)
    mismatch = _dependence_on_fill(program, run)
    if mismatch:
        raise mismatch.violation("output-garbage")


def inputs_are_kept(program: Program) -> None:
    """Test that the kernel writes neither into an input that the caller holds, nor next to one."""
    if not any(values.size for values in program.inputs):
        raise NotTested("its inputs are empty")
    inputs = make_inputs(program)
    run_eagerly(program, FILL, inputs)
    for position, (before, after) in enumerate(zip(program.inputs, inputs)):
        if first_mismatch([before], [as_array(reread(after.tensor).numpy())], no_tolerance):
            raise Violation("input-modified", input=position)
        if any(np.any(np.asarray(margin) != FILL) for margin in after.margins):
            raise Violation("writes-outside", input=position)


def earlier_reads_are_kept(program: Program, dtype: str) -> None:
    """A read of a variable shares the variable's memory, so an op must copy before it writes."""
    handles = program.start()
    try:
        reads = [
            tf.raw_ops.ReadVariableOp(resource=each, dtype=dtype)
            for each in tf.nest.flatten(handles)
        ]
    except tf.errors.OpError as error:
        raise NotTested("its variable cannot be read") from error
    before = arrays_of(reads)
    program.announce("eager")
    program.call(make_tensors(program), handles)
    if first_mismatch(before, arrays_of(list(map(reread, reads))), no_tolerance):
        raise Violation("variable-shared")


def reads_stay_inside_inputs(program: Program) -> None:
    """Test that no output depends on the bytes just before or after an input."""
    count = len(program.inputs)

    def runner(*positions: int) -> Callable[[int], Outputs]:
        def run(fill: int) -> Outputs:
            fills = [fill if position in positions else FILL for position in range(count)]
            return run_eagerly(program, FILL, make_inputs(program, fills))

        return run

    guarded = [at for at, values in enumerate(program.inputs) if can_have_margins(program, values)]
    if guarded and _dependence_on_fill(program, runner(*guarded)):
        for position in guarded:
            if _dependence_on_fill(program, runner(position)):
                raise Violation("reads-outside", input=position)


def writes_stay_inside_outputs(program: Program) -> None:
    """Test that no GPU thread takes an element from past an input's end to past an output's end.

    A mere change after an output proves nothing: a temporary tensor may have had that memory.
    """
    mismatch = _dependence_on_fill(program, lambda fill: bytes_after_outputs(program, fill))
    if mismatch:
        raise Violation("writes-past-output", output=mismatch.output)


def _dependence_on_fill(program: Program, run: Callable[[int], Outputs]) -> Optional[Mismatch]:
    """Return a mismatch if two fill bytes give different results, and each always gives its own."""
    tolerance = rounding(program)
    usual = run(FILL)
    for fill in _OTHER_FILLS:
        unusual = run(fill)
        mismatch = first_mismatch(usual, unusual, tolerance)
        if mismatch:
            again = ((unusual, fill) if is_other else (usual, FILL) for is_other in _UNEVEN_TURNS)
            is_chance = any(first_mismatch(first, run(each), tolerance) for first, each in again)
            return None if is_chance else mismatch
    return None


def _require_no_filled_element(run: Callable[[int], Outputs]) -> None:
    """Raise a violation if some element of an output holds the fill byte in each of many calls."""
    fills = [OTHER_FILL if is_other else FILL for is_other in _UNEVEN_TURNS[:8]]
    runs = [(fill, run(fill)) for fill in fills]
    for position, first in enumerate(runs[0][1]):
        if first is None or first.dtype == object:
            continue
        is_filled = np.ones(first.size, bool)
        for fill, outputs in runs:
            output = outputs[position]
            if output is None or output.shape != first.shape:
                is_filled[:] = False
                break
            element_bytes = np.frombuffer(output.tobytes(), np.uint8)
            is_filled &= np.all(element_bytes.reshape(output.size, output.itemsize) == fill, axis=1)
        unwritten = np.flatnonzero(is_filled)
        if unwritten.size:
            place, got = place_of(unwritten[0], first.shape), f"{unwritten.size} of {first.size}"
            raise Violation("output-unwritten", output=position, place=place, got=got)
