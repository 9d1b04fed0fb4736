"""Records how the user's examples make their handles, so that a worker can make them again."""

from contextlib import contextmanager
from typing import Any, Dict, Iterator, List, NamedTuple, Sequence, Set

import tensorflow as tf

from ..runners.program import is_handle


class RecordedCall(NamedTuple):
    op: str
    inputs: Sequence[Any]
    """All input tensors, with the members of lists in a row."""
    attributes: Dict[str, Any]
    outputs: Sequence[Any]


@contextmanager
def recording() -> Iterator[List[RecordedCall]]:
    """Yield a list that gains each eager call in the block that takes or returns a handle."""
    from tensorflow.python.framework import op_callbacks

    calls: List[RecordedCall] = []

    def record(op: Any, inputs: Any, attributes: Any, outputs: Any, *_: Any, **__: Any) -> None:
        tensors = [each for each in (*inputs, *outputs) if tf.is_tensor(each)]
        is_collected = tf.compat.as_str(op) == "DestroyResourceOp"  # A tf.Variable's last call.
        if tf.executing_eagerly() and any(map(is_handle, tensors)) and not is_collected:
            by_name = dict(zip(attributes[::2], attributes[1::2])) if attributes else {}
            calls.append(RecordedCall(tf.compat.as_str(op), list(inputs), by_name, list(outputs)))

    op_callbacks.add_op_callback(record)
    try:
        yield calls
    finally:
        op_callbacks.remove_op_callback(record)


def calls_leading_to(handles: Sequence[Any], calls: Sequence[RecordedCall]) -> List[RecordedCall]:
    """Return the calls that made these handles or used one of their resources, in their order."""
    needed: Set[int] = {id(handle) for handle in handles}
    chosen: Set[int] = set()
    while True:
        before = len(chosen)
        for position, call in enumerate(calls):
            resources = [
                each for each in call.inputs if getattr(each, "dtype", None) == tf.resource
            ]
            if any(id(tensor) in needed for tensor in (*call.outputs, *resources)):
                chosen.add(position)
                needed.update(
                    id(each) for each in call.inputs if tf.is_tensor(each) and is_handle(each)
                )
        if len(chosen) == before:
            return [calls[position] for position in sorted(chosen)]
