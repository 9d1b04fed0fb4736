"""Calls an op from several threads at once, as `Dataset.map` and a server do."""

import threading
import time
from typing import Any, Callable, Dict, List, Sequence

import tensorflow as tf

from ..core.verdicts import Refused
from .eager import make_tensors
from .heap import FILL, fill_new_memory
from .program import Program, dtype_of, refusal

Caller = Callable[[], List[Any]]
"""Calls an op once, and returns its output tensors."""


def eager_caller(program: Program, handles: Dict[str, Any]) -> Caller:
    """Return a caller that shares its kernel with every other eager caller of the op."""
    tensors = make_tensors(program)
    fill_new_memory(FILL)  # An unwritten element then has the same value in every call.
    return lambda: program.call(tensors, handles)


def callers_of_one_kernel(programs: Sequence[Program], handles: Dict[str, Any]) -> List[Caller]:
    """Return a caller for each of some programs that have the same attributes.

    On a GPU, TensorFlow itself mixes up the host inputs of eager calls in different threads. The
    calls of a function are kept apart.
    """
    if programs[0].device != "GPU":
        return [eager_caller(each, handles) for each in programs]
    specs = [tf.TensorSpec([None] * each.ndim, dtype_of(each)) for each in programs[0].inputs]
    traced = _traced(programs[0], handles, specs)
    return [_function_caller(traced, make_tensors(each)) for each in programs]


def caller_with_own_kernel(program: Program, handles: Dict[str, Any]) -> Caller:
    tensors = make_tensors(program)
    return _function_caller(_traced(program, handles, tensors), tensors)


def _traced(program: Program, handles: Dict[str, Any], like: Sequence[Any]) -> Any:
    function = tf.function(
        lambda *inputs: _only_tensors(program.call(inputs, handles)), autograph=False
    )
    return function.get_concrete_function(*like)


def _function_caller(traced: Any, tensors: Sequence[Any]) -> Caller:
    def call() -> List[Any]:
        try:
            return list(traced(*tensors))
        except tf.errors.OpError as error:
            raise refusal(error) from error

    return call


def run_at_once(program: Program, callers: Sequence[Caller], rounds: int) -> List[List[Any]]:
    """Run each caller `rounds` times in its own thread. Return each one's outputs or refusals.

    The threads do nothing else, so that they spend as much time as possible inside the kernel.
    """
    results: List[List[Any]] = [[] for _ in callers]
    barrier = threading.Barrier(len(callers))

    def work(caller: Caller, own: List[Any]) -> None:
        barrier.wait()
        for _ in range(rounds):
            try:
                own.append(caller())
            except Refused as refused:
                own.append(refused)

    threads = [threading.Thread(target=work, args=pair) for pair in zip(callers, results)]
    program.announce("concurrent")
    for thread in threads:
        thread.start()
    finished = 0
    for thread in threads:
        while thread.is_alive():
            thread.join(0.05)
            if finished < sum(map(len, results)):
                finished = sum(map(len, results))
                program.announce("concurrent")
    return results


def seconds_for(caller: Caller) -> float:
    started = time.perf_counter()
    caller()
    return max(time.perf_counter() - started, 1e-5)


def _only_tensors(outputs: Sequence[Any]) -> List[Any]:
    return [output for output in outputs if tf.is_tensor(output)]
