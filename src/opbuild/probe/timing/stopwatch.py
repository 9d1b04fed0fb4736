"""Times calls of a tf.function. This runs in a worker, with TensorFlow's usual settings."""

import math
import os
import time
from typing import Any, Callable, List, Optional

import tensorflow as tf

from ..checker.core.comparison import first_mismatch, no_tolerance
from ..checker.core.subject import Reference
from ..checker.core.verdicts import Refused
from ..checker.processes import execution
from ..checker.processes.execution import Answer
from ..checker.protocol import CheckRequest
from ..checker.runners.devices import copy_to, show_gpus, synchronise
from ..checker.runners.program import Program, arrays_of, constant, message_of, refusal
from ..checker.runners.reference import reference_arguments

_CALLS_TO_WARM_UP = 4
_SECONDS_TO_WARM_UP = 0.1
_MOST_CALLS_IN_A_TURN = 11
_SECONDS_OF_A_TURN = 0.01

_reference: Optional[Callable[..., Any]] = None
"""The function that this process times instead of the op."""
_take_turn: Callable[[], List[float]]
"""What `prepare` has left for `take_turn`."""


def start(request: CheckRequest, device: str, reference: Optional[Reference]) -> None:
    global _reference
    show_gpus(device == "GPU")
    execution.functions(request.library)
    if reference:
        os.chdir(request.root)
        _reference = execution.users_file(reference.file)[reference.function]
    synchronise(device)


def prepare(program: Program) -> None:
    """Trace the op or its reference, and warm the graph up.

    The inputs are the graph's arguments, and it returns every output. So the graph optimiser can
    neither compute the result in advance nor drop the call.
    """
    global _take_turn
    if not callable(program.op):
        raise Refused("it has no such op.")
    try:
        handles = program.start()
    except Refused as refused:
        raise Refused(f"its handles cannot be made: {refused}") from refused
    tensors = [copy_to(program.device, constant(values)) for values in program.inputs]
    program.announce("trace")
    function = tf.function(lambda *inputs: _outputs(program, inputs, handles), autograph=False)
    graph = function.get_concrete_function(*tensors)

    def timed_call() -> float:
        started = time.perf_counter()
        try:
            graph(*tensors)
            if program.device != "CPU":
                synchronise(program.device)
        except tf.errors.OpError as error:
            raise Refused(f"it rejects the inputs: {refusal(error)}") from error
        return time.perf_counter() - started

    program.announce("warm-up")
    timed_call()  # The first call also optimises the graph.
    times: List[float] = []
    while len(times) < _CALLS_TO_WARM_UP and sum(times) < _SECONDS_TO_WARM_UP:
        program.announce("warm-up")
        times.append(timed_call())
    # A fixed count, because a time limit would end a turn at the very calls that were interrupted.
    count = min(math.ceil(_SECONDS_OF_A_TURN / min(times)), _MOST_CALLS_IN_A_TURN)
    _take_turn = lambda: [timed_call() for _ in range(count)]  # noqa: E731


def take_turn() -> Answer:
    try:
        return Answer(_take_turn())
    except Refused as refused:
        return Answer(verdict=refused)


def repeats_its_result(program: Program) -> bool:
    """Return whether calls on the same handles give the same result, as those of a lookup do."""
    handles, tensors = program.start(), list(map(constant, program.inputs))
    program.announce("eager")
    first, *others = (arrays_of(program.call(tensors, handles)) for _ in range(3))
    differs = any(first_mismatch(first, other, no_tolerance) for other in others)
    return not differs and any(output is not None for output in first)


def _outputs(program: Program, inputs: Any, handles: Any) -> Any:
    if not _reference:
        try:
            return program.call(inputs, handles)
        except Refused as refused:
            raise Refused(f"it rejects the inputs: {refused}") from refused
    try:
        with tf.device(f"/device:{program.device}:0"):
            return tf.nest.flatten(tf.function(_reference)(**reference_arguments(program, inputs)))
    except Exception as error:  # AutoGraph puts the user's traceback before the error's own text.
        lines = [line.strip() for line in message_of(error).splitlines()]
        name = type(error).__name__
        text = next((line for line in lines if line.startswith(name)), f"{name}: {lines[0]}")
        raise Refused(f"tf.function cannot trace it: {text}") from error
