"""An op's definition and kernels as plain data, and the first calls that follow from them."""

from typing import Any, Dict, FrozenSet, List, NamedTuple, Optional, Sequence, Set, Tuple

from . import values
from .scenario import Call, DType, Tensor

FIRST_SIZE = 2
"""Every axis starts with this size, so any sizes that the op requires to be equal are equal."""

FIRST_VALUES: Dict[str, Any] = {
    "int": 1,
    "float": 0.5,
    "bool": False,
    "string": b"a",
    "type": DType("float32"),
    "shape": [FIRST_SIZE, FIRST_SIZE],
}
"""A value for each kind of attribute that the checker can pass."""
_USUAL_DTYPES = ("float32", "int32")


class Argument(NamedTuple):
    """An input or an output."""

    name: str
    dtype: str = ""
    """Empty if an attribute gives the dtype."""
    type_attribute: str = ""
    length_attribute: str = ""
    """For a list, the attribute that gives its length: a number, or the list of its dtypes."""
    is_reference: bool = False

    @property
    def is_handle(self) -> bool:
        return self.dtype in values.HANDLES


class Attribute(NamedTuple):
    name: str
    kind: str
    """This is "int" for an attribute of type "int" or "list(int)", and so on."""
    is_list: bool = False
    has_default: bool = False
    default: Any = None
    minimum: Optional[int] = None
    """For a list, the minimum length."""
    allowed: Tuple[Any, ...] = ()
    """The strings or dtypes that are allowed. Empty if the attribute is not restricted."""


class Kernel(NamedTuple):
    device: str
    constraints: Dict[str, List[str]]
    """The dtypes that the kernel takes for each attribute that it restricts."""


class Overload(NamedTuple):
    """A device, with a dtype for each `type` attribute. Together they select a kernel."""

    device: str
    types: Dict[str, str]

    @property
    def assignments(self) -> List[str]:
        return [f"{name}={dtype}" for name, dtype in sorted(self.types.items())]

    def __str__(self) -> str:
        return ", ".join([self.device, *self.assignments])


class Signature(NamedTuple):
    name: str
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]
    all_attributes: Dict[str, Attribute]
    kernels: Sequence[Kernel]
    is_stateful: bool = False
    xla_devices: Sequence[str] = ()
    """The devices for which the op has an XLA kernel."""
    xla_bridge: Sequence[str] = ()
    """With `xla = true`: the bridge's path, the op's name, and the op's constant inputs."""
    has_xla_obstacle: bool = False
    """Whether the library's verification has already said that the bridge cannot serve the op."""

    @property
    def attributes(self) -> Dict[str, Attribute]:
        """The attributes that a caller passes, without those inferred from the inputs."""
        inferred = set()
        for argument in self.inputs:
            inferred.update([argument.type_attribute, argument.length_attribute])
        return {
            name: attribute
            for name, attribute in self.all_attributes.items()
            if attribute.kind in FIRST_VALUES and name not in inferred
        }

    @property
    def defaults(self) -> Dict[str, Any]:
        return {name: each.default for name, each in self.attributes.items() if each.has_default}

    @property
    def lists(self) -> FrozenSet[str]:
        return frozenset(argument.name for argument in self.inputs if argument.length_attribute)

    @property
    def handle_inputs(self) -> List[Argument]:
        return [argument for argument in self.inputs if argument.is_handle]

    @property
    def data_inputs(self) -> List[Argument]:
        return [argument for argument in self.inputs if not argument.is_handle]

    @property
    def data_outputs(self) -> List[Argument]:
        return [argument for argument in self.outputs if not argument.is_handle]

    @property
    def free_types(self) -> List[str]:
        """The `type` attributes that neither the definition nor every kernel restricts."""
        return [
            name
            for name, attribute in self.all_attributes.items()
            if attribute.kind == "type" and not attribute.allowed
            if any(name not in kernel.constraints for kernel in self.kernels)
        ]

    def obstacle(self) -> str:
        """Describe an argument that neither the checker nor an example can supply, if any."""
        for argument in self.data_inputs:
            if argument.is_reference:
                return f"{argument.name}, a reference"
            if argument.dtype and argument.dtype not in values.DTYPES:
                return f"{argument.name}, a {argument.dtype} tensor"
        for name, attribute in self.all_attributes.items():
            if attribute.kind not in FIRST_VALUES and not attribute.has_default:
                return f"{name}, an attribute of type {attribute.kind}"
        return ""

    def overloads(self, devices: Sequence[str]) -> List[Overload]:
        """Return enough overloads to cover every kernel on these devices, and all its dtypes."""
        overloads: List[Overload] = []
        for kernel in self.kernels:
            choices = self._type_choices(kernel)
            if kernel.device not in devices or not all(choices.values()):
                continue
            for turn in range(max(map(len, choices.values()), default=1)):
                types = {name: dtypes[turn % len(dtypes)] for name, dtypes in choices.items()}
                if Overload(kernel.device, types) not in overloads:
                    overloads.append(Overload(kernel.device, types))
        return sorted(overloads, key=_usual_first)

    def first_call(self, types: Dict[str, str], seed: int = 0) -> Call:
        """Return the call that a search starts from: 2x2 inputs, default attributes, no handles."""
        tensors: List[Tensor] = []
        for argument in self.data_inputs:
            for _ in range(self.first_length(argument)):
                dtype = argument.dtype or types[argument.type_attribute]
                elements = values.plain(dtype, seed + len(tensors))
                tensors.append(Tensor(argument.name, dtype, (FIRST_SIZE, FIRST_SIZE), elements))
        attributes = {name: _first_value(each, types) for name, each in self.attributes.items()}
        return Call(self.name, tuple(tensors), attributes, self.lists)

    def converted(self, call: Call, types: Dict[str, str]) -> Call:
        """Convert a call to other dtypes, keeping its shapes and its other attributes."""
        arguments = {argument.name: argument for argument in self.inputs}
        for position, tensor in enumerate(call.tensors):
            argument = arguments[tensor.name]
            dtype = argument.dtype or types[argument.type_attribute]
            elements = tensor.values
            if not _can_hold(dtype, tensor):
                elements = values.plain(dtype, seed=position)
            call = call.changed([position], dtype=dtype, values=elements)
        for name in self.attributes.keys() & types.keys():
            call = call.with_attribute(name, _first_value(self.attributes[name], types))
        return call

    def types_of(self, call: Call) -> Dict[str, str]:
        """Return the dtype that a call gives to each `type` attribute. For a list, the first."""
        types = {}
        for name, attribute in self.all_attributes.items():
            inputs = [each.name for each in self.inputs if each.type_attribute == name]
            dtypes = [tensor.dtype for tensor in call.tensors if tensor.name in inputs]
            passed = call.attributes.get(name, [])
            dtypes += passed if isinstance(passed, list) else [passed]
            if attribute.kind == "type":
                types[name] = str(next(iter(dtypes), FIRST_VALUES["type"]))
        return types

    def dtypes_of(self, arguments: Sequence[Argument], overload: Overload) -> Set[str]:
        return {each.dtype or overload.types[each.type_attribute] for each in arguments}

    def unusable_dtypes(self, kernel: Kernel) -> List[str]:
        """Return the dtypes of a kernel that the checker cannot generate."""
        dtypes = [dtype for each in kernel.constraints.values() for dtype in each]
        return [dtype for dtype in dtypes if dtype not in values.DTYPES]

    def first_length(self, argument: Argument) -> int:
        """Return how many tensors the first call passes for an input."""
        if not argument.length_attribute:
            return 1
        return max(2, self.all_attributes[argument.length_attribute].minimum or 0)

    def counts_outputs(self, attribute: str) -> bool:
        is_number = self.all_attributes[attribute].kind == "int"
        return is_number and any(output.length_attribute == attribute for output in self.outputs)

    def output_name(self, position: int) -> str:
        """Return an output's name, or "number N" if the op has a list among its outputs."""
        if any(output.length_attribute for output in self.outputs):
            return f"number {position}"
        return self.outputs[position].name

    def _type_choices(self, kernel: Kernel) -> Dict[str, List[str]]:
        choices = {}
        for name, attribute in self.all_attributes.items():
            if attribute.kind == "type":
                taken = kernel.constraints.get(name) or attribute.allowed or _USUAL_DTYPES
                usable = set(taken).intersection(attribute.allowed or taken)
                choices[name] = [dtype for dtype in values.DTYPES if dtype in usable]
        return choices


def _first_value(attribute: Attribute, types: Dict[str, str]) -> Any:
    if attribute.has_default and attribute.kind != "type":
        return attribute.default
    value = next(iter(attribute.allowed), FIRST_VALUES[attribute.kind])
    if attribute.kind == "type":
        value = DType(types[attribute.name])
    if attribute.is_list:
        return [value] * max(2, attribute.minimum or 0)
    if attribute.minimum is not None:
        return max(value, attribute.minimum)
    return value


def _can_hold(dtype: str, tensor: Tensor) -> bool:
    """Return whether a tensor's elements are also valid elements of another dtype."""
    both = {dtype, tensor.dtype}
    are_alike = both <= set(values.INTEGERS) or both <= set(values.FLOATS)
    return len(both) == 1 or (are_alike and all(values.fits(dtype, x) for x in tensor.values))


def _usual_first(overload: Overload) -> Any:
    places = [values.DTYPES.index(dtype) for _, dtype in sorted(overload.types.items())]
    return overload.device != "CPU", overload.device, places
