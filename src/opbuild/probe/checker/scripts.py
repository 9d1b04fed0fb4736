"""Writes a script that reproduces a fault. The script needs only TensorFlow and the op library.

It runs the same test as the checker did, from a copy of the test's source.
"""

import inspect
import os
import textwrap
from typing import Any, Dict, List

import numpy as np
import tensorflow as tf

from .core import source
from .core.evidence import Case
from .core.excerpt import excerpt
from .core.scenario import Scenario, Tensor
from .core.subject import Reference
from .core.verdicts import NotTested
from .protocol import CheckRequest
from .runners.devices import start_device
from .runners.eager import attempt
from .runners.program import Program, array, dtype_of, kept

# TensorFlow reads these when it is imported or makes a session, and glibc when a process starts.
_VARIABLES = ("TF_ENABLE_ONEDNN_OPTS", "TF_OVERRIDE_GLOBAL_THREADPOOL", "TF_FORCE_GPU_ALLOW_GROWTH")
_VARIABLES_OF_GLIBC = ("GLIBC_TUNABLES", "LD_PRELOAD")
_SET_VARIABLES = """\
VARIABLES = {variables}
if any(os.environ.get(name) != value for name, value in VARIABLES.items()):
    os.environ.update(VARIABLES)
    os.execv(sys.executable, [sys.executable, __file__])
"""
_TIME_LIMIT = """\
def restart_clock(activity):
    faulthandler.dump_traceback_later({seconds:g}, exit=True)
"""
_RUN = """\
for _ in range({tries}):
    try:
        {call}
    except NotTested as reason:
        print("The fault did not appear:", reason)
"""
_END = 'if __name__ == "__main__":\n    main()\n'


def script(case: Case, request: CheckRequest) -> str:
    """Return the text of a script that reproduces a confirmed case. It has no header comment."""
    experiment = case.experiment
    writer = _Writer(request, has_time_limit=case.kind == "timeout")
    main = [f"start_device({experiment.scenario.device!a})"]
    if request.module and experiment.uses_gradients:
        main.append(f"import {request.module}  # It registers the gradient.")
    for scenario in case.earlier_scenarios:
        main.append(
            f"attempt({writer.expression(scenario, main)})  # The fault needs this call first."
        )
    arguments = [
        writer.expression(each, main) for each in (experiment.scenario, *experiment.arguments)
    ]
    call = f"{experiment.test.__name__}({', '.join(arguments)})"
    main.append(_RUN.format(tries=experiment.tries, call=call))

    used: List[Any] = [NotTested, Program, array, start_device, experiment.test]
    used += [attempt] if case.earlier_scenarios else []
    used += [kept] if experiment.scenario.earlier else []
    copied = excerpt([(inspect.getfile(each), each.__name__) for each in used])
    imports = {"import faulthandler", "import os", "import runpy", "import sys", *copied.imports}
    late = {"import numpy as np", "import tensorflow as tf"}
    head = [*sorted(imports - late), "", _SET_VARIABLES.format(variables=ascii(_variables()))]
    head += sorted(late)
    if request.library:
        head.append(f"\nlibrary = tf.load_op_library({request.library!a})")
    parts = ["\n".join(head), "def main():\n" + textwrap.indent("\n".join(main), "    ")]
    if case.kind == "timeout":
        parts.append(_TIME_LIMIT.format(seconds=request.seconds))
    parts += ["# The rest of this file is the checker's code for this test.", *copied.definitions]
    return "\n\n\n".join(part.rstrip("\n") for part in parts) + "\n\n\n" + _END


class _Writer:
    """Writes the expression for each argument of a test."""

    def __init__(self, request: CheckRequest, has_time_limit: bool) -> None:
        self._request = request
        self._has_time_limit = has_time_limit
        self._programs = 0

    def expression(self, value: Any, statements: List[str]) -> str:
        """Return the expression, and append the statements that it needs to `statements`."""
        if isinstance(value, Scenario):
            return self._program(value, statements)
        if isinstance(value, Reference):
            statements.append(f"sys.path.insert(0, {os.path.dirname(value.file)!a})")
            return f"runpy.run_path({value.file!a})[{value.function!a}]"
        if isinstance(value, list):
            return "[" + ", ".join(self.expression(each, statements) for each in value) + "]"
        if isinstance(value, np.ndarray):
            elements = value.astype(np.float32) if dtype_of(value) == tf.bfloat16 else value
            tensor = Tensor("", dtype_of(value).name, value.shape, tuple(elements.ravel().tolist()))
            return source.array_text(tensor)
        return source.literal(value)

    def _program(self, scenario: Scenario, statements: List[str]) -> str:
        self._programs += 1
        name, call = f"program_{self._programs}", scenario.call
        given = source.assignments({**call.data_inputs(), **call.attributes}, source.array_text)
        fields = [self._function(call.op), "dict(", *(f"    {each}" for each in given), ")"]
        if scenario.device != "CPU":
            fields.append(f"device={scenario.device!a}")
        if call.handles:
            lines = source.earlier_calls(scenario, self._function, kept.__name__)
            handles = source.assignments(call.handle_inputs(), source.constant_text)
            lines.append(f"return dict({', '.join(handles)})")
            statements += [
                "",
                f"def setup_{self._programs}():",
                *("    " + each for each in lines),
                "",
            ]
            fields.append(f"setup=setup_{self._programs}")
        if self._has_time_limit:
            fields.append("announce=restart_clock")
        lines = [f"    {field}" + ("" if field == "dict(" else ",") for field in fields]
        statements += [f"{name} = Program(", *lines, ")"]
        return name

    def _function(self, op: str) -> str:
        name = source.raw_name(op)
        return f"tf.raw_ops.{name}" if hasattr(tf.raw_ops, name) else f"library.{name}"


def _variables() -> Dict[str, str]:
    """Return the checker's own settings. With a sanitizer, `opbuild run` sets those of glibc."""
    names = [*_VARIABLES, *(() if "OPBUILD_PRELOAD" in os.environ else _VARIABLES_OF_GLIBC)]
    return {name: os.environ[name] for name in names if name in os.environ}
