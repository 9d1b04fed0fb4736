"""A call of an op as plain data. It can be modified, sent to a worker, or printed as Python."""

from typing import Any, Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

Shape = Tuple[int, ...]
PartialShape = Optional[Sequence[Optional[int]]]
"""None means an unknown rank or size."""
Axis = Tuple[int, int]
"""One axis of one input: (the tensor's position in the call, the index of the axis)."""

_LONGEST_LITERAL = 24


class DType(str):
    """The value of a `type` attribute."""

    def __repr__(self) -> str:
        return "tf." + self


class Tensor(NamedTuple):
    name: str
    """The name of the op's input. All tensors in a list input have the same name."""
    dtype: str
    shape: Shape
    values: Tuple[Any, ...]
    """The elements. They are repeated or truncated to fit the shape."""

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return int(np.prod(self.shape, dtype=np.int64))

    @property
    def elements(self) -> List[Any]:
        return [self.values[index % len(self.values)] for index in range(self.size)]

    def __repr__(self) -> str:
        """Return the Python expression that creates this tensor."""
        if not self.size:
            return f"tf.zeros({list(self.shape)}, tf.{self.dtype})"
        if self.size > _LONGEST_LITERAL:
            values = f"np.resize({literal(list(self.values))}, {list(self.shape)})"
        else:
            values = literal(np.array(self.elements, object).reshape(self.shape).tolist())
        return f"tf.constant({values}, tf.{self.dtype})"


class Call(NamedTuple):
    tensors: Tuple[Tensor, ...]
    lists: FrozenSet[str]
    """The inputs that take a list of tensors."""
    attributes: Dict[str, Any]
    """The attributes that TensorFlow does not infer from the inputs."""
    device: str = "CPU"

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def axes(self) -> List[Axis]:
        axes = []
        for position, tensor in enumerate(self.tensors):
            axes += [(position, axis) for axis in range(tensor.rank)]
        return axes

    def size_of(self, axis: Axis) -> int:
        position, index = axis
        return self.tensors[position].shape[index]

    def positions_of(self, name: str) -> List[int]:
        return [position for position, tensor in enumerate(self.tensors) if tensor.name == name]

    def label(self, position: int) -> str:
        """Return a tensor's name, with its index if it is in a list."""
        name = self.tensors[position].name
        if name in self.lists:
            return f"{name}[{self.positions_of(name).index(position)}]"
        return name

    def changed(self, positions: Iterable[int], **fields: Any) -> "Call":
        """Return a copy in which the tensors at `positions` have a new `shape` or `values`."""
        tensors = list(self.tensors)
        for position in positions:
            tensors[position] = tensors[position]._replace(**fields)
        return self._replace(tensors=tuple(tensors))

    def resized(self, axes: Iterable[Axis], size: int) -> "Call":
        call = self
        for position, axis in axes:
            shape = list(call.tensors[position].shape)
            shape[axis] = size
            call = call.changed([position], shape=tuple(shape))
        return call

    def with_element(self, position: int, index: int, value: Any) -> "Call":
        elements = self.tensors[position].elements
        elements[index] = value
        return self.changed([position], values=tuple(elements))

    def with_attribute(self, name: str, value: Any) -> "Call":
        return self._replace(attributes={**self.attributes, name: value})

    def arguments(self, inputs: Sequence[Any]) -> Dict[str, Any]:
        """Return the op's keyword arguments, with each tensor replaced by its item in `inputs`."""
        arguments: Dict[str, Any] = {name: [] for name in sorted(self.lists)}
        for tensor, value in zip(self.tensors, inputs):
            if tensor.name in self.lists:
                arguments[tensor.name].append(value)
            else:
                arguments[tensor.name] = value
        return {**arguments, **self.attributes}


def literal(value: Any) -> str:
    """Return the Python expression for an argument."""
    if isinstance(value, list):
        return "[" + ", ".join(map(literal, value)) + "]"
    if isinstance(value, (float, complex)) and not np.isfinite(value):
        return f"{type(value).__name__}('{value}')"
    return ascii(value)
