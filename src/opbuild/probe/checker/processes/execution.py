"""Runs an experiment inside a worker process. This is where the user's code executes."""

import functools
import os
import runpy
import sys
import traceback
from contextlib import contextmanager
from typing import Any, Callable, Dict, Iterator, List, NamedTuple, Optional

import numpy as np
import tensorflow as tf

from ... import gradient_file
from ...observer import Observer
from ..core.scenario import Call, DType, Handle, Scenario, Tensor
from ..core.source import parameter_name, raw_name
from ..core.subject import Experiment, Reference
from ..core.verdicts import NotTested, Violation
from ..protocol import CheckRequest
from ..runners.devices import start_device
from ..runners.heap import mapped_memory
from ..runners.program import Program, array, constant, kept
from .worker import announce

observer = Observer(os.path.dirname(tf.__file__))
"""Logs the files and environment variables that the user's Python code reads."""


class Answer(NamedTuple):
    result: Any = None
    verdict: Optional[Exception] = None
    own_error: str = ""
    """The traceback of an exception in the checker's own code."""
    memory: int = 0
    """The worker's memory after the experiment, in bytes."""


@functools.lru_cache(maxsize=None)
def functions(library: Optional[str]) -> Any:
    """Load a library, and return the object that holds its ops' functions."""
    return tf.load_op_library(library) if library else tf.raw_ops


def function_of(library: Optional[str], op: str) -> Any:
    """Return an op's Python function from the library, or else from tf.raw_ops, or else None."""
    name = raw_name(op)
    return getattr(functions(library), name, None) or getattr(tf.raw_ops, name, None)


@functools.lru_cache(maxsize=None)
def users_file(path: str) -> Dict[str, Any]:
    """Run one of the user's Python files, which may import the modules next to it."""
    sys.path.insert(0, os.path.dirname(path))
    with observer.watching():
        return runpy.run_path(path)


def import_gradients(module: str, root: str) -> None:
    if module not in sys.modules:
        with _working_in(root):
            gradient_file.import_gradients(module, observer)


@contextmanager
def _working_in(folder: str) -> Iterator[None]:
    """The user's files run in the project's folder, and the ops in a temporary one."""
    previous = os.getcwd()
    os.chdir(folder)
    try:
        yield
    finally:
        os.chdir(previous)


def prepare(library: Optional[str], device: str) -> None:
    np.seterr(all="ignore")
    functions(library)
    start_device(device)


def execute(request: CheckRequest, experiment: Experiment) -> Answer:
    try:
        if request.module and experiment.uses_gradients:
            import_gradients(request.module, request.root)
        given = (experiment.scenario, *experiment.arguments)
        answer = Answer(experiment.test(*[_argument(request, each) for each in given]))
    except (Violation, NotTested) as verdict:
        answer = Answer(verdict=verdict)
    except Exception:
        answer = Answer(own_error=traceback.format_exc())
    return answer._replace(memory=mapped_memory())


def _argument(request: CheckRequest, value: Any) -> Any:
    if isinstance(value, Scenario):
        return _program(request.library, value)
    if not isinstance(value, Reference):
        return value
    with _working_in(request.root):
        function = users_file(value.file)[value.function]

    def reference(**arguments: Any) -> Any:
        with _working_in(request.root), observer.watching():
            return function(**arguments)

    return reference


def _program(library: Optional[str], scenario: Scenario) -> Program:
    call = scenario.call

    def setup() -> Dict[str, Any]:
        results: List[List[Any]] = []
        for earlier in scenario.earlier:
            given = _data_arguments(earlier, constant)
            result = function_of(library, earlier.op)(**given, **_handles(earlier, results))
            results.append(kept(result))
        return _handles(call, results)

    arguments = _data_arguments(call, lambda values: values)
    function = function_of(library, call.op)
    return Program(function, arguments, scenario.device, setup if call.handles else dict, announce)


def _data_arguments(call: Call, convert: Callable[[Any], Any]) -> Dict[str, Any]:
    given = {**call.data_inputs(), **call.attributes}
    return {parameter_name(name): _value(item, convert) for name, item in given.items()}


def _value(item: Any, convert: Callable[[Any], Any]) -> Any:
    if isinstance(item, list):
        return [_value(member, convert) for member in item]
    if isinstance(item, Tensor):
        return convert(array(item.values, tf.as_dtype(item.dtype), item.shape))
    return tf.as_dtype(str(item)) if isinstance(item, DType) else item


def _handles(call: Call, results: List[List[Any]]) -> Dict[str, Any]:
    def value_of(item: Any) -> Any:
        if isinstance(item, Handle):
            return results[item.call][item.output]
        return [value_of(member) for member in item]

    return {parameter_name(name): value_of(value) for name, value in call.handle_inputs().items()}
