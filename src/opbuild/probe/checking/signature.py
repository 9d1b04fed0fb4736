"""Works out how to call an op, from its definition and the registrations of its kernels."""

from typing import Any, Dict, List, NamedTuple, Optional, Sequence

import tensorflow as tf

from ..registry import dtype_name
from . import values
from .calls import Call, DType, Tensor

FIRST_SIZE = 2
"""Every axis starts with this size, so any sizes that the op requires to be equal are equal."""

_FIELDS = {"int": "i", "float": "f", "bool": "b", "string": "s", "type": "type", "shape": "shape"}
_FIRST_VALUES: Dict[str, Any] = {
    "int": 1,
    "float": 0.5,
    "bool": False,
    "string": b"a",
    "type": DType("float32"),
    "shape": [FIRST_SIZE, FIRST_SIZE],
}


class Variant(NamedTuple):
    """A device, with a value for each `type` attribute."""

    device: str
    types: Dict[str, str]

    def __str__(self) -> str:
        types = [f"{name}={dtype}" for name, dtype in sorted(self.types.items())]
        return ", ".join([self.device, *types])


class Signature:
    def __init__(self, definition: Any, kernels: Sequence[Any]) -> None:
        """`definition` is the OpDef, and `kernels` are the KernelDefs to check."""
        self.name: str = definition.name
        self.is_stateful: bool = definition.is_stateful
        self.inputs = list(definition.input_arg)
        self.outputs = list(definition.output_arg)
        self.kernels = [kernel for kernel in kernels if not kernel.label]
        self.all_attributes = {attribute.name: attribute for attribute in definition.attr}
        self.attributes = {
            name: attribute
            for name, attribute in self.all_attributes.items()
            if element_type(attribute) in _FIELDS
        }
        """The attributes that a caller passes, without those inferred from the inputs."""
        for argument in self.inputs:
            for name in (argument.type_attr, argument.type_list_attr, argument.number_attr):
                self.attributes.pop(name, None)

    @property
    def lists(self) -> List[str]:
        """The inputs that take a list of tensors."""
        return [each.name for each in self.inputs if each.number_attr or each.type_list_attr]

    def obstacle(self) -> Optional[str]:
        """Describe an argument that neither the checker nor an example can supply, if any."""
        for argument in self.inputs:
            if argument.is_ref:
                return f"{argument.name}, a reference"
            if argument.type and dtype_name(argument.type) not in values.DTYPES:
                return f"{argument.name}, a {dtype_name(argument.type)} tensor"
        for name, attribute in self.all_attributes.items():
            if element_type(attribute) not in _FIELDS and not attribute.HasField("default_value"):
                return f"{name}, an attribute of type {attribute.type}"
        return None

    def variants(self, devices: Sequence[str]) -> List[Variant]:
        """Return enough variants to cover every kernel on these devices, and all its dtypes."""
        variants: List[Variant] = []
        for kernel in self.kernels:
            choices = self._type_choices(kernel)
            if kernel.device_type not in devices or not all(choices.values()):
                continue
            for turn in range(max(map(len, choices.values()), default=1)):
                types = {name: dtypes[turn % len(dtypes)] for name, dtypes in choices.items()}
                variants.append(Variant(kernel.device_type, types))
        return sorted(variants, key=_usual_first)

    def first_call(self, variant: Variant) -> Call:
        """Return the call that a search starts from: 2x2 inputs and default attributes."""
        tensors: List[Tensor] = []
        for argument in self.inputs:
            for _ in range(self._first_length(argument)):
                dtype = self.dtype_of(argument, variant)
                elements = values.plain(dtype, seed=len(tensors))
                tensors.append(Tensor(argument.name, dtype, (FIRST_SIZE, FIRST_SIZE), elements))
        attributes = {name: self._first_value(name, variant) for name in self.attributes}
        return Call(tuple(tensors), frozenset(self.lists), attributes, variant.device)

    def converted(self, call: Call, variant: Variant) -> Call:
        """Convert a call to another device and dtypes, keeping its shapes and other attributes."""
        arguments = {argument.name: argument for argument in self.inputs}
        for position, tensor in enumerate(call.tensors):
            dtype = self.dtype_of(arguments[tensor.name], variant)
            elements = tensor.values
            are_integers = {dtype, tensor.dtype} <= set(values.INTEGERS)
            can_stay = are_integers and all(values.fits(dtype, number) for number in elements)
            if dtype != tensor.dtype and not can_stay:
                elements = values.plain(dtype, seed=position)
            call = call.changed([position], dtype=dtype, values=elements)
        for name in self.attributes.keys() & variant.types.keys():
            call = call.with_attribute(name, self._first_value(name, variant))
        return call._replace(device=variant.device)

    def defaults(self) -> Dict[str, Any]:
        return {
            name: _python_value(attribute.default_value, attribute.type)
            for name, attribute in self.attributes.items()
            if attribute.HasField("default_value")
        }

    def dtype_of(self, argument: Any, variant: Variant) -> str:
        if argument.type:
            return dtype_name(argument.type)
        return variant.types[argument.type_attr or argument.type_list_attr]

    def allowed_values(self, name: str) -> List[Any]:
        """Return the strings or dtypes that an attribute allows. Empty if it is not restricted."""
        allowed = self.all_attributes[name].allowed_values.list
        return [*allowed.s, *(DType(dtype_name(number)) for number in allowed.type)]

    def counts_outputs(self, name: str) -> bool:
        return any(output.number_attr == name for output in self.outputs)

    def _type_choices(self, kernel: Any) -> Dict[str, List[str]]:
        constraints = {each.name: each.allowed_values.list.type for each in kernel.constraint}
        choices = {}
        for name, attribute in self.all_attributes.items():
            if element_type(attribute) != "type":
                continue
            allowed = self.allowed_values(name)
            taken = [dtype_name(number) for number in constraints.get(name, ())]
            if taken and allowed:
                taken = [dtype for dtype in taken if dtype in allowed]
            elif not taken:
                taken = allowed or ["float32", "int32"]
            choices[name] = [dtype for dtype in values.DTYPES if dtype in taken]
        return choices

    def _first_length(self, argument: Any) -> int:
        name = argument.number_attr or argument.type_list_attr
        if not name:
            return 1
        return max(2, int(self.all_attributes[name].minimum))

    def _first_value(self, name: str, variant: Variant) -> Any:
        attribute = self.attributes[name]
        kind = element_type(attribute)
        if attribute.HasField("default_value") and kind != "type":
            return _python_value(attribute.default_value, attribute.type)
        value = next(iter(self.allowed_values(name)), _FIRST_VALUES[kind])
        if kind == "type":
            value = DType(variant.types[name])
        if is_list(attribute):
            return [value] * max(2, attribute.minimum)
        if attribute.has_minimum:
            return max(value, attribute.minimum)
        return value


def is_list(attribute: Any) -> bool:
    return bool(attribute.type.startswith("list("))


def element_type(attribute: Any) -> str:
    """Return "int" for an attribute of the type "int" or "list(int)", and so on."""
    return str(attribute.type.replace("list(", "").rstrip(")"))


def _python_value(value: Any, type_name: str) -> Any:
    if type_name.startswith("list("):
        field = _FIELDS[type_name[len("list(") : -1]]
        return [_plain(element, field) for element in getattr(value.list, field)]
    return _plain(getattr(value, _FIELDS[type_name]), _FIELDS[type_name])


def _plain(element: Any, field: str) -> Any:
    if field == "type":
        return DType(dtype_name(element))
    if isinstance(element, float):
        return float(f"{element:.7g}")  # An attribute is a float32.
    if isinstance(element, (int, bytes)):
        return element
    shape = tf.TensorShape(element)
    return None if shape.rank is None else shape.as_list()


def _usual_first(variant: Variant) -> Any:
    places = [values.DTYPES.index(dtype) for _, dtype in sorted(variant.types.items())]
    return variant.device != "CPU", variant.device, places
