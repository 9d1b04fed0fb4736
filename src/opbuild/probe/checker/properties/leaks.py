"""Tests that calling an op over and over does not use more and more memory or open files."""

import gc
import itertools
import os
import time
from typing import Any, Callable, List

import numpy as np
import tensorflow as tf

from ..core.verdicts import NotTested, Refused, Violation
from ..runners.eager import make_tensors, run_eagerly
from ..runners.heap import fill_new_memory, has_glibcs_malloc, memory_in_use
from ..runners.program import Program, constant, destroy_resources, kept, refusal

_FIRST_CALLS = 16
_MOST_CALLS = 2**17
_ENOUGH_CALLS = 2**14
"""If an op is too slow for `_MOST_CALLS`, it leaks if it still grows after this many."""
_MOST_SECONDS = 15
_SLOWEST_CALL = 0.05
_MOST_SECONDS_ON_THE_CLOCK = 120
_MOST_BYTES = 640 * 2**20
_MOST_FILES = 512
_SMALLEST_LEAK = 16  # Bytes for each call. malloc's smallest block is larger.
_STEADY_SHARE = 0.85
_CALLS_FOR_THE_BASELINE = 256
_MEASUREMENTS_IN_A_WINDOW = 16


def does_not_leak(program: Program, varies_inputs: bool) -> None:
    """With `varies_inputs`, every call gets new values, so a cache that never evicts grows too."""
    if not has_glibcs_malloc():
        raise NotTested("memory cannot be measured under a sanitizer or another malloc")
    if min(_seconds_for_a_call(program) for _ in range(3)) > _SLOWEST_CALL:
        raise NotTested("its calls are too slow to repeat often enough")
    fill_new_memory(0)
    varies_inputs = varies_inputs and _accepts_new_values(program)
    try:
        _require_level_memory(program, _stepper(program, varies_inputs), varies_inputs)
    except Refused:
        if not program.has_handles:
            raise
        _does_not_leak_on_one_resource(program)


def does_not_leak_on_this_path(program: Program) -> None:
    """A quicker test, for the many inputs that may take another path through the kernel."""
    step = _stepper(program, varies_inputs=False)
    if has_glibcs_malloc() and all(
        _growth(program, step, 2, _MOST_BYTES) >= _SMALLEST_LEAK for _ in range(3)
    ):
        does_not_leak(program, varies_inputs=False)


def _does_not_leak_on_one_resource(program: Program) -> None:
    """Repeat only the last call. Some kernels cannot make their resource a second time."""
    handles, tensors = program.start(), make_tensors(program)
    at_start = memory_in_use()
    try:
        _require_level_memory(program, lambda: program.call(tensors, handles), varies_inputs=False)
    except Violation:
        growth = memory_in_use() - at_start
        program.start()
        if memory_in_use() - at_start < growth / 2:
            raise NotTested("each call adds to its resource") from None
        raise


def _require_level_memory(program: Program, step: Callable[[], Any], varies_inputs: bool) -> None:
    """Measure the growth in windows that double in length, until it stops or passes a limit."""
    _growth(program, step, _FIRST_CALLS, _MOST_BYTES)
    at_start, files, deadline = memory_in_use(), _open_files(), time.process_time() + _MOST_SECONDS
    calls, baseline, rates = _FIRST_CALLS, 0.0, []
    started = time.monotonic()
    while calls < _MOST_CALLS and time.process_time() < deadline:
        if time.monotonic() - started > _MOST_SECONDS_ON_THE_CLOCK:
            raise NotTested(f"memory still grew after {calls} calls, when the time ran out")
        rate = _growth(program, step, calls, at_start + _MOST_BYTES - memory_in_use())
        if calls == _CALLS_FOR_THE_BASELINE:  # Some releases leak in every eager call.
            control = _stepper(program._replace(op=_builtin_op, setup=dict), varies_inputs)
            control_rates = [_growth(program, control, calls, _MOST_BYTES) for _ in range(2)]
            baseline = max(0, min(control_rates))
        rates.append(rate - baseline)
        calls *= 2
        if memory_in_use() - at_start > _MOST_BYTES:
            raise Violation("leak", got=_size_text(rate))
        if _open_files() - files >= _MOST_FILES:
            raise Violation("leak-of-files", got=_open_files() - files, calls=calls)
        is_level = len(rates) >= 2 and max(rates[-2:]) < _SMALLEST_LEAK
        if is_level and _open_files() - files < calls / 4:
            return
    if calls < _ENOUGH_CALLS:
        raise NotTested(f"memory still grew after {calls} slow calls, too few to rule out a cache")
    if rates[-1] >= max(_SMALLEST_LEAK, _STEADY_SHARE * rates[-2]):
        raise Violation("leak", got=_size_text(rates[-1]))


def _growth(program: Program, step: Callable[[], Any], calls: int, most_bytes: int) -> float:
    """Return the growth in bytes for each call. Stop early once it exceeds `most_bytes`."""
    before, between = _memory(program), max(1, calls // _MEASUREMENTS_IN_A_WINDOW)
    for done in range(1, calls + 1):
        program.announce("eager")
        step()
        if (
            done % between == 0
            and calls > 2 * _FIRST_CALLS
            and _memory(program) - before > most_bytes
        ):
            break
    return (_memory(program) - before) / done


def _stepper(program: Program, varies_inputs: bool) -> Callable[[], None]:
    """Return a function that runs the whole scenario once, and destroys its resources."""
    fixed, numbers = make_tensors(program), itertools.count()

    def step() -> None:
        tensors = _new_tensors(program, next(numbers)) if varies_inputs else fixed
        try:
            handles = program.make_handles()
        except Exception as error:
            raise refusal(error) from error
        kept(program.call(tensors, handles))
        destroy_resources()

    return step


def _seconds_for_a_call(program: Program) -> float:
    started = time.monotonic()
    run_eagerly(program)
    return time.monotonic() - started


def _accepts_new_values(program: Program) -> bool:
    try:
        for number in (1, _MOST_CALLS):
            program.call(_new_tensors(program, number), program.start())
    except Refused:
        return False
    return True


def _new_tensors(program: Program, number: int) -> List[Any]:
    """Return inputs whose first float or string is different for each `number`."""
    tensors = []
    for values in map(np.array, program.inputs):
        if values.size and values.dtype.kind == "f":
            values.flat[0] *= 1 - number / 2**20
        elif values.size and values.dtype == object:
            values.flat[0] += b"%d" % number
        tensors.append(constant(values))
    return tensors


def _builtin_op(**_: Any) -> Any:
    return tf.raw_ops.Neg(x=1.0)


def _memory(program: Program) -> int:
    gc.collect(1)
    if program.device == "GPU":
        return memory_in_use() + int(tf.config.experimental.get_memory_info("GPU:0")["current"])
    return memory_in_use()


def _open_files() -> int:
    return len(os.listdir("/proc/self/fd"))


def _size_text(size: float) -> str:
    return f"{size / 1024:.0f} KiB" if size >= 2048 else f"{size:.0f} bytes"
