"""Calls of ops as plain data. They can be modified, sent to a worker, or printed as Python."""

from typing import Any, Dict, FrozenSet, Iterable, List, NamedTuple, Optional, Sequence, Tuple

import numpy as np

Shape = Tuple[int, ...]
PartialShape = Optional[Sequence[Optional[int]]]
"""None means an unknown rank or size."""
Axis = Tuple[int, int]
"""One axis of one input: (the tensor's position in the call, the index of the axis)."""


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
        return int(np.prod(self.shape, dtype=np.float64))  # An integer product could overflow.

    @property
    def elements(self) -> List[Any]:
        return [self.values[index % len(self.values)] for index in range(self.size)]


class Handle(NamedTuple):
    """An input that is a resource or a variant, and so must be the output of an earlier call."""

    name: str
    """The name of the op's input."""
    call: int
    """The position of the earlier call in the scenario."""
    output: int


class Call(NamedTuple):
    op: str
    tensors: Tuple[Tensor, ...]
    attributes: Dict[str, Any]
    """The attributes that TensorFlow does not infer from the inputs."""
    lists: FrozenSet[str] = frozenset()
    """The inputs that take a list."""
    handles: Tuple[Handle, ...] = ()

    @property
    def size(self) -> int:
        return sum(tensor.size for tensor in self.tensors)

    @property
    def axes(self) -> List[Axis]:
        axes = []
        for position, tensor in enumerate(self.tensors):
            axes += [(position, axis) for axis in range(tensor.rank)]
        return axes

    @property
    def input_names(self) -> List[str]:
        return list(dict.fromkeys(tensor.name for tensor in self.tensors))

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

    def retyped(self, old: str, new: str) -> "Call":
        """Return a copy in which every tensor and attribute of dtype `old` has dtype `new`."""
        positions = [index for index, tensor in enumerate(self.tensors) if tensor.dtype == old]
        call = self.changed(positions, dtype=new)
        for name, value in self.attributes.items():
            if isinstance(value, DType) and value == old:
                call = call.with_attribute(name, DType(new))
        return call

    def data_inputs(self) -> Dict[str, Any]:
        """Return the `Tensor` for each input, or a list for a list input. Handles are left out."""
        given = self._by_name(self.tensors)
        empty = self.lists - {member.name for member in self.tensors} - self.handle_inputs().keys()
        return {**given, **{name: [] for name in sorted(empty)}}

    def handle_inputs(self) -> Dict[str, Any]:
        return self._by_name(self.handles)

    def _by_name(self, members: Sequence[Any]) -> Dict[str, Any]:
        given: Dict[str, Any] = {}
        for member in members:
            if member.name in self.lists:
                given.setdefault(member.name, []).append(member)
            else:
                given[member.name] = member
        return given


class Scenario(NamedTuple):
    """A sequence of calls. The last one is under test, and the earlier ones make its handles."""

    call: Call
    earlier: Tuple[Call, ...] = ()
    device: str = "CPU"
    """The device for the last call."""

    def with_call(self, call: Call) -> "Scenario":
        return self._replace(call=call)

    def retyped(self, old: str, new: str) -> "Scenario":
        earlier = tuple(call.retyped(old, new) for call in self.earlier)
        return self._replace(call=self.call.retyped(old, new), earlier=earlier)
