"""Ops that are Python functions, and a `Subject` that calls them without TensorFlow or a fork.

    @fake_op("x: T -> y: T", T=("float32", "int32"), factor=2)
    def scale(x, factor):
        require(x.ndim == 1, "x must be a vector")
        return x * factor

A kernel gets NumPy arrays, and any Python object can be a handle. A kernel with the parameter
`process` can keep state there, or spend time. No real time passes.
"""

import inspect
import signal
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from opbuild.probe.checker.core import symptoms, values
from opbuild.probe.checker.core.scenario import Call, Scenario, Tensor
from opbuild.probe.checker.core.signature import Argument, Attribute, Kernel, Signature
from opbuild.probe.checker.core.subject import Attempt, Crash, Experiment, Subject
from opbuild.probe.checker.core.verdicts import Refused

TIME_LIMIT = 5
_KINDS = {int: "int", float: "float", bool: "bool", bytes: "string"}


class Killed(Exception):
    """A kernel raises this to crash. With `returncode=None`, it has timed out."""

    def __init__(self, output="", returncode=-signal.SIGSEGV, activity="eager"):
        self.death = symptoms.death_of(activity, returncode, output)


def require(condition, message):
    """Refuse the call, as OP_REQUIRES does."""
    if not condition:
        raise Refused(message)


def check(condition, output=""):
    """Crash: with a message as CHECK does, or in silence as a bad pointer does."""
    if not condition:
        raise Killed(output, -signal.SIGABRT if output else -signal.SIGSEGV)


def hang(activity="eager"):
    raise Killed(returncode=None, activity=activity)


def with_rank(shape, rank):
    """For a shape function. TensorFlow's message does not name the input either."""
    if shape is not None:
        require(len(shape) == rank, f"Shape must be rank {rank} but is rank {len(shape)}")


@dataclass
class Process:
    state: dict = field(default_factory=dict)
    """What static variables would hold. It is lost when the process ends."""
    device: str = "CPU"
    seconds: float = 0
    limit: float = TIME_LIMIT

    def spend(self, seconds):
        self.seconds += seconds
        if self.seconds > self.limit:
            hang()


@dataclass
class FakeOp:
    signature: Signature
    kernel: Callable
    shape_function: Callable | None
    """It gets the shape of each data input, in order."""
    seconds_per_element: float

    @property
    def overload(self):
        return self.signature.overloads(["CPU"])[0]

    def scenario(self, *shapes, **attributes):
        """Return the first call of a search, with other shapes and attributes."""
        call = self.signature.first_call(self.overload.types)
        for position, shape in enumerate(shapes):
            call = call.changed([position], shape=shape)
        return Scenario(call._replace(attributes={**call.attributes, **attributes}))


def signature(arguments="x: float32 -> y: float32", name="Op", devices=("CPU",), **attributes):
    """An attribute is a Python type, a default, an `Attribute`, or a tuple of allowed dtypes."""
    inputs, outputs = (
        [_argument(text, attributes) for text in side.split(",") if text.strip()]
        for side in arguments.split("->")
    )
    definitions = {key: _attribute(key, value) for key, value in attributes.items()}
    return Signature(name, inputs, outputs, definitions, [Kernel(each, {}) for each in devices])


def fake_op(arguments="x: float32 -> y: float32", shapes=None, seconds_per_element=1e-6, **more):
    """Make an op from its kernel. `more` is for `signature`."""

    def make(kernel):
        name = kernel.__name__.title().replace("_", "")
        return FakeOp(signature(arguments, name, **more), kernel, shapes, seconds_per_element)

    return make


def tensor(name, shape, dtype="float32", elements=None):
    return Tensor(name, dtype, shape, values.plain(dtype, 0) if elements is None else elements)


def call(*tensors, **attributes):
    return Call("Op", tensors, attributes)


def shapes_of(call):
    return [each.shape for each in call.tensors]


class FakeSubject(Subject):
    """A test in an experiment gets a `FakeProgram` for each scenario."""

    def __init__(self, *ops):
        self.ops = {op.signature.name: op for op in ops}
        self.signatures = {name: op.signature for name, op in self.ops.items()}
        self.restart()

    def restart(self):
        self.history = []
        self.process = Process()

    def run(self, experiment, seconds=None):
        self.process.limit = seconds or TIME_LIMIT
        given = (experiment.scenario, *experiment.arguments)
        history, self.history = self.history, [*self.history, experiment.scenario]
        try:
            return experiment.test(
                *(FakeProgram(self, each) if isinstance(each, Scenario) else each for each in given)
            )
        except Killed as killed:
            self.restart()
            raise Crash(experiment, killed.death, history) from None

    def plain_call(self, scenario):
        return Experiment(FakeProgram.attempt, scenario)

    def attempt(self, scenario, seconds=None):
        return self.run(self.plain_call(scenario), seconds)

    def attempt_oversized(self, scenario, seconds):
        return self.attempt(scenario, seconds)

    def shape_error(self, scenario, shapes=None):
        if not self.ops[scenario.call.op].shape_function:
            return ""
        return self.run(Experiment(FakeProgram.shape_error, scenario, (shapes,)))

    def outputs(self, scenario):
        return self.run(Experiment(FakeProgram.run, scenario))


@dataclass
class FakeProgram:
    subject: FakeSubject
    scenario: Scenario

    @property
    def inputs(self):
        return list(map(_array, self.scenario.call.tensors))

    def run(self):
        """Make the scenario's calls. Return the last one's outputs, with None for a handle."""
        results = []
        for each in (*self.scenario.earlier, self.scenario.call):
            results.append(self._call(each, results))
        outputs = zip(self.subject.signatures[each.op].outputs, results[-1], strict=True)
        return [None if output.is_handle else np.asarray(value) for output, value in outputs]

    def attempt(self):
        try:
            outputs = [output for output in self.run() if output is not None]
        except Refused as refused:
            return Attempt(str(refused), refused.is_cxx_exception)
        small = [each for each in self.scenario.call.tensors if outputs and 0 < each.size < 1000]
        return Attempt(
            seconds=self.subject.process.seconds,
            output_shapes=[output.shape for output in outputs],
            is_identity=any(np.array_equal(outputs[0], _array(each)) for each in small),
        )

    def shape_error(self, shapes):
        call = self.scenario.call
        try:
            self.subject.ops[call.op].shape_function(*(shapes or shapes_of(call)))
        except Refused as refused:
            return str(refused)
        return ""

    def _call(self, call, results):
        op, process = self.subject.ops[call.op], self.subject.process
        process.device, process.seconds = self.scenario.device, call.size * op.seconds_per_element
        arguments = {"process": process, **call.attributes}
        for name, value in call.data_inputs().items():
            arguments[name] = list(map(_array, value)) if name in call.lists else _array(value)
        arguments.update({each.name: results[each.call][each.output] for each in call.handles})
        code = op.kernel.__code__
        with np.errstate(all="ignore"):
            result = op.kernel(*(arguments[name] for name in code.co_varnames[: code.co_argcount]))
        return [result] if len(op.signature.outputs) == 1 else list(result or ())


def _array(tensor):
    dtype = {"string": object, "bfloat16": "float32"}.get(tensor.dtype, tensor.dtype)
    elements = np.array(tensor.values, dtype)
    if len(elements) == 1:  # This takes no memory, even for a huge shape.
        return np.broadcast_to(elements.reshape(()), tensor.shape)
    return elements[np.arange(tensor.size) % max(1, len(elements))].reshape(tensor.shape)


def _argument(text, attributes):
    """Parse "x: float32", "x: T" or "xs: N * T"."""
    name, kind = map(str.strip, text.split(":"))
    length, _, dtype = kind.rpartition(" * ")
    if dtype in attributes:
        return Argument(name, type_attribute=dtype, length_attribute=length)
    return Argument(name, dtype, length_attribute=length)


def _attribute(name, value):
    if isinstance(value, Attribute):
        return value
    if isinstance(value, tuple):
        return Attribute(name, "type", allowed=value)
    if inspect.isclass(value):
        return Attribute(name, _KINDS[value])
    is_list = isinstance(value, list)
    return Attribute(name, _KINDS[type(value[0] if is_list else value)], is_list, True, value)
